// Times the kernel beside the core's own limit, then single-steps it and prints how often each address ran.
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <map>

#include "decision.cc"

using namespace covey;

template <class Work>
double seconds(Work work) {
  const auto began = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

// Independent multiply-adds and sums, in about the kernel's proportions: as fast as the core can go.
constexpr int kPeakLoops = 20000, kPeakOperations = 14;
OUT_OF_LINE void peak() {
  FloatVec a[7] = {}, b[7] = {}, c{};
  asm volatile("" : "+v"(c));
  for (int loop = 0; loop < kPeakLoops; ++loop) {
    UNROLL for (int k = 0; k < 7; ++k) {
      a[k] = a[k] * c + c, b[k] = b[k] + c;
      asm volatile("" : "+v"(a[k]), "+v"(b[k]));
    }
  }
}

// Reads poses and goals, each [envs, 4, 3] in float32, from standard input.
int main(int, char** arguments) {
  const int envs = atoi(arguments[1]);
  std::vector<float> input(2 * envs * 12), output(envs * 12);
  std::vector<int32_t> counts(envs * 3);
  if (fread(input.data(), sizeof(float), input.size(), stdin) != input.size()) return 1;
  const Job job{envs, 4, 30, 4, 0, false, &input[0], &input[envs * 12], &output[0], nullptr, &counts[0]};
  auto kernel = [&] {
    for (int env = 0; env < envs; env += kLanes) decide(job, env);
  };

  double kernel_s = INFINITY, peak_s = INFINITY;
  for (int round = 0; round < 5000; ++round) {
    kernel_s = std::min(kernel_s, seconds(kernel));
    peak_s = std::min(peak_s, seconds(peak));
  }
  printf("%d %g %g\n", kLanes, kernel_s, kPeakLoops * kPeakOperations / peak_s);

  if (const pid_t child = fork()) {
    std::map<unsigned long long, long> visits;
    for (int status; waitpid(child, &status, 0) > 0 && WIFSTOPPED(status); ptrace(PTRACE_SINGLESTEP, child, 0, 0)) {
      user_regs_struct registers;
      ptrace(PTRACE_GETREGS, child, 0, &registers);
      ++visits[registers.rip];
    }
    for (auto [address, count] : visits) printf("%llx %ld\n", address, count);
  } else {
    if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0) raise(SIGSTOP);
    kernel();
    _exit(0);
  }
}
