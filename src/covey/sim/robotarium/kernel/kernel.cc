// The entry point that XLA calls. It shares blocks of environments among the threads of XLA's pool.
#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "decision.h"
#include "lanes.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace covey {
namespace {

// Waking a thread costs about as much as this many ticks of one robot in one block.
constexpr int64_t kWorkPerThread = 250;

// Which thread runs a block changes nothing in it, so results do not depend on the number of threads.
struct Queue {
  Job job;
  BlockFn run;
  int64_t blocks;
  std::atomic<int64_t> taken{0}, finished{0};

  void work() {
    for (int64_t block; (block = taken++) < blocks; ++finished) run(job, block * kLanes);
  }
};

DisturbanceArrays unpack(ffi::RemainingArgs disturbance, ffi::RemainingRets final_sent, int robots) {
  auto floats = [&](int index) { return *disturbance.get<ffi::Buffer<ffi::F32>>(index); };
  const auto errors = floats(0).dimensions(), sent = floats(4).dimensions();
  return {static_cast<int>(errors.back() / (3 * robots)),
          static_cast<int>(sent[sent.size() - 3]),
          floats(0).typed_data(),
          floats(1).typed_data(),
          floats(2).typed_data(),
          disturbance.get<ffi::Buffer<ffi::S32>>(3)->typed_data(),
          floats(4).typed_data(),
          (*final_sent.get<ffi::Buffer<ffi::F32>>(0))->typed_data()};
}

ffi::Error drive(ffi::ThreadPool pool, ffi::Buffer<ffi::F32> poses, ffi::Buffer<ffi::F32> goals,
                 ffi::RemainingArgs disturbance, ffi::ResultBuffer<ffi::F32> final_poses,
                 ffi::ResultBuffer<ffi::S32> counts, ffi::ResultBuffer<ffi::F32> path, ffi::RemainingRets final_sent,
                 int32_t barrier, int32_t controller, bool held, int32_t ticks, int32_t sweeps, float allowance,
                 int32_t devices) {
  const auto shape = poses.dimensions();
  const int robots = shape[shape.size() - 2];
  const int64_t envs = counts->element_count() / 3;

  // The queue is shared, because a pool thread may start only after this call has returned, and find no block left.
  auto queue = std::make_shared<Queue>();
  queue->job = {envs,
                robots,
                ticks,
                sweeps,
                controller,
                held,
                poses.typed_data(),
                goals.typed_data(),
                final_poses->typed_data(),
                path->element_count() ? path->typed_data() : nullptr,
                counts->typed_data(),
                allowance,
                disturbance.empty() ? DisturbanceArrays{} : unpack(disturbance, final_sent, robots)};
  queue->run = decider(barrier, robots, !disturbance.empty());
  queue->blocks = (envs + kLanes - 1) / kLanes;

  const int64_t threads =
      std::min({pool.num_threads() / devices, queue->blocks, queue->blocks * robots * ticks / kWorkPerThread});
  for (int64_t thread = 1; thread < threads; ++thread) pool.Schedule([queue] { queue->work(); });
  // This thread works too, and waits only for blocks that are under way, so a busy pool cannot deadlock it.
  queue->work();
  while (queue->finished < queue->blocks) std::this_thread::yield();
  return ffi::Error::Success();
}

}  // namespace
}  // namespace covey

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(covey_drive, covey::drive,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .Arg<ffi::Buffer<ffi::F32>>()
                                  .Arg<ffi::Buffer<ffi::F32>>()
                                  .RemainingArgs()
                                  .Ret<ffi::Buffer<ffi::F32>>()
                                  .Ret<ffi::Buffer<ffi::S32>>()
                                  .Ret<ffi::Buffer<ffi::F32>>()
                                  .RemainingRets()
                                  .Attr<int32_t>("barrier")
                                  .Attr<int32_t>("controller")
                                  .Attr<bool>("held")
                                  .Attr<int32_t>("ticks")
                                  .Attr<int32_t>("sweeps")
                                  .Attr<float>("allowance")
                                  .Attr<int32_t>("devices"));
#pragma GCC visibility pop
