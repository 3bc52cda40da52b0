// The disturbances of disturbance.py, for one block in one decision.
#pragma once

#include <vector>

#include "block.h"
#include "decision.h"

namespace covey {

class Disturbance {
 public:
  OUT_OF_LINE Disturbance(const Job& job, Block block) : arrays_(job.disturbance), block_(block), robots_(job.robots) {
    for (int lane = 0; lane < kLanes; ++lane) latency_[lane] = arrays_.latency[block.env(lane)];
    for (int i = 0; i < robots_; ++i) {
      action_noise_.push_back(pair(arrays_.action_noise + 2 * i, 2 * robots_));
      gains_.push_back(pair(arrays_.gains + 2 * i, 2 * robots_));
    }
    const int rows = arrays_.max_latency * robots_;
    for (int row = 0; row < rows; ++row) sent_.push_back(pair(arrays_.sent + 2 * row, 2 * rows));
  }

  OUT_OF_LINE Pose measure(const Pose& pose, int robot, int tick) const {
    const int64_t stride = 3 * robots_ * arrays_.noise_ticks;
    const float* error = arrays_.pose_errors + 3 * (tick % arrays_.noise_ticks * robots_ + robot);
    const Vector shift = pair(error, stride);
    return Pose::at({pose.centre.x + shift.x, pose.centre.y + shift.y},
                    pose.heading + block_.gather(error + 2, stride));
  }

  // Queues `command`, and returns the one that the wheels execute in this tick, with noise and wheel error.
  OUT_OF_LINE Command send(Vector command, int robot) {
    Vector due = command;
    for (int delay = 0; delay < arrays_.max_latency; ++delay) {
      std::swap(command, sent_[delay * robots_ + robot]);
      due = where(latency_ == delay + 1, command, due);
    }
    const Vector speeds = wheel_speeds({due.x + action_noise_[robot].x, due.y + action_noise_[robot].y});
    return from_wheel_speeds({speeds.x * gains_[robot].x, speeds.y * gains_[robot].y});
  }

  OUT_OF_LINE void store() const {
    const int rows = sent_.size();
    for (int row = 0; row < rows; ++row) {
      block_.scatter(sent_[row].x, arrays_.final_sent + 2 * row, 2 * rows);
      block_.scatter(sent_[row].y, arrays_.final_sent + 2 * row + 1, 2 * rows);
    }
  }

 private:
  Vector pair(const float* first, int64_t stride) const {
    return {block_.gather(first, stride), block_.gather(first + 1, stride)};
  }

  const DisturbanceArrays arrays_;
  const Block block_;
  const int robots_;
  IntVec latency_;
  std::vector<Vector> action_noise_, gains_, sent_;
};

}  // namespace covey
