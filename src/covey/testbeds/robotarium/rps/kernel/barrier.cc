// The barrier certificate of ../barrier.py and the solver of ../qp.py, which define what this computes.
// It includes no C++ header, so that a first run builds it in a fraction of a second.
#include <math.h>
#include <stdlib.h>
#include <string.h>

namespace {

constexpr double kViolated = 1e-11, kDependent = 1e-16, kBlocking = 1e-12;
constexpr int kNoMemory = -1;  // the answer, in place of true or false, if an array could not be allocated

// The fields of `Certificate`, in its order. A NaN leaves out the speed limit or the walls.
struct Settings {
  double radius, gain, unsafe_gain, speed, speed_right, reach, left, right, bottom, top;
};

// (x, y) . (velocity of `first` - velocity of `second`) <= bound, with a unit normal. A `second` of -1 is nobody.
struct Constraint {
  int first, second;
  double x, y, bound;
  bool active;

  double excess(const double* v) const {
    double along = x * v[2 * first] + y * v[2 * first + 1];
    return (second < 0 ? along : along - x * v[2 * second] - y * v[2 * second + 1]) - bound;
  }
  void add_to(double* v, double scale) const {
    v[2 * first] += scale * x, v[2 * first + 1] += scale * y;
    if (second >= 0) v[2 * second] -= scale * x, v[2 * second + 1] -= scale * y;
  }
};

template <class T>
struct Array {
  explicit Array(size_t size) : data(static_cast<T*>(malloc(size * sizeof(T)))) {}
  Array(const Array&) = delete;
  ~Array() { free(data); }
  operator T*() const { return data; }
  T* data;
};

double cube(double x) { return x * x * x; }

double dot(const double* a, const double* b, int size) {
  double sum = 0;
  for (int i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

void subtract(double* a, double scale, const double* b, int size) {
  for (int i = 0; i < size; ++i) a[i] -= scale * b[i];
}

int constrain(const Settings& s, int robots, const double* points, Constraint* out) {
  const double d = sqrt(0.5), sides[8][2] = {{1, 0}, {d, d}, {0, 1}, {-d, d}, {-1, 0}, {-d, -d}, {0, -1}, {d, -d}};
  int count = 0;
  for (int i = 0; i < robots; ++i) {
    const double x = points[2 * i], y = points[2 * i + 1];
    for (int j = i + 1; j < robots; ++j) {
      double dx = x - points[2 * j], dy = y - points[2 * j + 1], square = dx * dx + dy * dy;
      double h = square - s.radius * s.radius, scale = 1 / fmax(sqrt(8 * square), 1e-100);
      out[count++] = {i,    j, -2 * dx * scale, -2 * dy * scale, (h < 0 ? s.unsafe_gain : s.gain) * cube(h) * scale,
                      false};
    }
    const double room[4] = {s.right - x, s.top - y, x - s.left, y - s.bottom};
    for (int k = 0; k < 4 && !isnan(s.left); ++k)
      out[count++] = {i, -1, sides[2 * k][0], sides[2 * k][1], 0.4 * s.gain * cube(room[k] - s.radius / 2), false};
    for (int k = 0; k < 8 && !isnan(s.speed); ++k)
      out[count++] = {i, -1, sides[k][0], sides[k][1], k ? s.speed : s.speed_right, false};
  }
  return count;
}

// Moves `v` to the nearest point that meets the constraints, and says whether there is one.
int nearest(double* v, int size, Constraint* constraints, int total) {
  Array<double> inverse(size_t(size) * size), multipliers(size), shares(size), more(size), rest(size), gone(size);
  Array<Constraint*> active(size);
  if (!(inverse && multipliers && shares && more && rest && gone && active)) return kNoMemory;
  int count = 0;
  for (int round = 0; round < 10 * (size + total); ++round) {
    Constraint* worst = nullptr;
    double left = kViolated, multiplier = 0, square;
    for (Constraint* c = constraints; c < constraints + total; ++c) {
      double excess = c->excess(v);
      if (isnan(excess)) return false;
      if (excess > left && !c->active) worst = c, left = excess;
    }
    if (!worst) return true;
    while (true) {
      memset(shares, 0, size * sizeof(double));
      memset(rest, 0, size * sizeof(double));
      worst->add_to(rest, 1);
      for (int pass = 0; pass < 2; ++pass) {
        for (int k = 0; k < count; ++k) more[k] = dot(inverse + k * size, rest, size);
        for (int k = 0; k < count; ++k) shares[k] += more[k], active[k]->add_to(rest, -more[k]);
      }
      square = count < size ? dot(rest, rest, size) : 0;
      const double full = square > kDependent ? left / square : INFINITY;
      double step = full;
      int leaving = -1;
      for (int k = 0; k < count; ++k)
        if (shares[k] > kBlocking && multipliers[k] / shares[k] < step) step = multipliers[k] / shares[k], leaving = k;
      if (step == INFINITY) return false;
      subtract(multipliers, step, shares, count);
      multiplier += step;
      if (full < INFINITY) subtract(v, step, rest, size), left -= step * square;
      if (leaving < 0) break;
      --count;
      memcpy(gone, inverse + leaving * size, size * sizeof(double));
      memmove(inverse + leaving * size, inverse + count * size, size * sizeof(double));
      active[leaving]->active = false;
      active[leaving] = active[count], multipliers[leaving] = multipliers[count];
      const double length = dot(gone, gone, size);
      for (double* row = inverse; row < inverse + count * size; row += size)
        subtract(row, dot(row, gone, size) / length, gone, size);
    }
    double* added = inverse + count * size;
    for (int i = 0; i < size; ++i) added[i] = rest[i] / square;
    for (int k = 0; k < count; ++k) subtract(inverse + k * size, shares[k], added, size);
    worst->active = true;
    active[count] = worst, multipliers[count++] = multiplier;
  }
  return false;
}

}  // namespace

// `data` has five rows of one column a robot: the two of the velocities, which the answer replaces, x, y and heading.
extern "C" __attribute__((visibility("default"))) int barrier(const Settings* s, int robots, double* data) {
  double *first = data, *second = data + robots, *x = second + robots, *y = x + robots, *heading = y + robots;
  Array<double> v(2 * robots), points(2 * robots), cosines(robots), sines(robots);
  Array<Constraint> constraints(size_t(robots) * (robots + 23) / 2);
  if (!(v && points && cosines && sines && constraints)) return kNoMemory;
  const double lever = s->reach ? s->reach : 1;
  for (int i = 0; i < robots; ++i) {
    const double c = cosines[i] = s->reach ? cos(heading[i]) : 1, n = sines[i] = s->reach ? sin(heading[i]) : 0;
    v[2 * i] = c * first[i] - n * lever * second[i], v[2 * i + 1] = n * first[i] + c * lever * second[i];
    points[2 * i] = x[i] + s->reach * c, points[2 * i + 1] = y[i] + s->reach * n;
    if (!isfinite(v[2 * i] + v[2 * i + 1])) return false;
  }
  const int found = nearest(v, 2 * robots, constraints, constrain(*s, robots, points, constraints));
  if (found <= 0) return found;
  for (int i = 0; i < robots; ++i) {
    first[i] = cosines[i] * v[2 * i] + sines[i] * v[2 * i + 1];
    second[i] = (cosines[i] * v[2 * i + 1] - sines[i] * v[2 * i]) / lever;
  }
  return true;
}
