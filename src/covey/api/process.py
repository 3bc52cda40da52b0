"""What belongs to this process: its one registry, and its devices."""

from collections.abc import Callable
from functools import wraps
from inspect import unwrap
from os import PathLike
from typing import Any, ParamSpec, TypeVar

from covey import devices
from covey.actors.scripted import Scripted
from covey.config.conformance import require_realistic
from covey.config.keys import Keys
from covey.config.registry import TASK, ClassLike, Registry
from covey.config.settings import environment
from covey.env import Env
from covey.runs import folder

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

REGISTRY = Registry()


def on_every_core(job: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Asks JAX for a device on each core before the job makes its first array, as a task's file may do.

    Only training uses the other devices. The other jobs ask too, because training may follow them in one process.
    """

    @wraps(job)
    def wrapper(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        devices.use_cores()
        return job(*arguments, **keywords)

    return wrapper


@on_every_core
def register(cls: Result) -> Result:
    """Make a task, network, algorithm or actor known by its `name` in this process. It can be used as a decorator.

    Passing the class to `covey.make` or `covey.train` also registers it. A run stores only the name of such a class, so
    register the class again before loading the run. A sweep's worker processes cannot see it, so give a sweep a Python
    file or an installed package.

    Args:
        cls: The class of the task, network or algorithm, or the result of `covey.actor`.

    Returns:
        Its argument.
    """
    REGISTRY.register(type(cls) if isinstance(cls, Scripted) else cls)
    return cls


@on_every_core
def make(task: ClassLike, *, world: Keys | None = None, **task_options: Any) -> Env:
    """Make an environment: a task in a simulated world.

    ```python
    env = covey.make("warehouse", robots=4, world={"barrier": "standard"})
    state, step = env.reset(jax.random.key(0))
    state, step = env.step(state, [0, 1, 2, 3])
    ```

    Like Covey's other functions, this asks JAX for one CPU device for each core, so that later training can use them.
    Set the environment variable `JAX_NUM_CPU_DEVICES` to choose another number.

    Args:
        task: A task's name, a Python file that defines one task, or a task's class.
        world: Any of the `world` settings, without that prefix.
        **task_options: Any of the task's settings, without the prefix `task`.

    Returns:
        The environment.
    """
    return require_realistic(environment(REGISTRY.open(TASK, task), task_options, world or {}))


@on_every_core
def load(source: str | PathLike, *, trust: bool = False) -> folder.StoredActor:
    """Load a trained policy.

    ```python
    policy = covey.load("warehouse")
    memory = policy.start()
    memory, actions = policy.act(memory, step.observation)
    ```

    `policy.act` is pure, and chooses each robot's best action without exploring. `policy.env` is the environment that
    the policy was trained in, and `policy.parameters` is the number of its weights. `policy.on(env)` is the same policy
    for another environment, such as one with a larger team. Every function that takes a policy accepts the result.

    Args:
        source: A run, a run folder, or a task's name for its shipped policy. An unfinished run gives the policy of its
            latest checkpoint, with a warning.
        trust: Allow the Python code that a run folder holds (a user's task, network, algorithm or actor) to run.

    Returns:
        The policy. A run of a task with sides gives `covey.Sides`, and a run that scored a scripted actor gives that
        actor.
    """
    return folder.load(REGISTRY, source, trust)


def make_for_adapter(task: ClassLike, **options: Any) -> Env:
    """`make`, leaving JAX's devices alone: another library's trainer may size its batch by their number."""
    return unwrap(make)(task, **options)
