// One tick of ../motion.py, which defines what this computes.
#include <math.h>

// The fields that `Motion` passes, in its order.
struct Robot {
  double tick, wheel_radius, wheel_base, wheel_limit;
};

// `data` has five rows of one column a robot: v, w, x, y and heading. The answer replaces all of them.
extern "C" __attribute__((visibility("default"))) int move(const Robot* r, int robots, double* data) {
  double *v = data, *w = v + robots, *x = w + robots, *y = x + robots, *heading = y + robots;
  auto wheel = [r](double rim) { return fmin(fmax(1 / (2 * r->wheel_radius) * rim, -r->wheel_limit), r->wheel_limit); };
  for (int i = 0; i < robots; ++i) {
    const double left = wheel(2 * v[i] - r->wheel_base * w[i]), right = wheel(2 * v[i] + r->wheel_base * w[i]);
    v[i] = r->wheel_radius / 2 * (left + right), w[i] = r->wheel_radius / r->wheel_base * (right - left);
    x[i] += r->tick * v[i] * cos(heading[i]), y[i] += r->tick * v[i] * sin(heading[i]);
    const double turned = heading[i] + r->tick * w[i];
    heading[i] = atan2(sin(turned), cos(turned));
  }
  return true;
}
