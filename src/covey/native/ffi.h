// A call from XLA, read through its C interface. Its C++ wrapper would add several seconds to every build.
#pragma once

#include <cstdint>
#include <exception>
#include <new>
#include <string_view>

#include "xla/ffi/api/c_api.h"

namespace covey {

// One of a call's arrays. The Python side fixes their order and types.
struct Buffer {
  const XLA_FFI_Buffer& raw;

  template <class T = float>
  T* data() const {
    return static_cast<T*>(raw.data);
  }

  // A negative axis counts from the last.
  int64_t dim(int axis) const { return raw.dims[axis < 0 ? raw.rank + axis : axis]; }

  int64_t size() const {
    int64_t size = 1;
    for (int axis = 0; axis < raw.rank; ++axis) size *= raw.dims[axis];
    return size;
  }
};

class Call {
 public:
  explicit Call(const XLA_FFI_CallFrame& frame) : frame_(frame) {}

  Buffer arg(int index) const { return {*static_cast<XLA_FFI_Buffer*>(frame_.args.args[index])}; }
  Buffer result(int index) const { return {*static_cast<XLA_FFI_Buffer*>(frame_.rets.rets[index])}; }

  template <class T>
  T attribute(std::string_view name) const {
    int index = 0;
    while (std::string_view(frame_.attrs.names[index]->ptr, frame_.attrs.names[index]->len) != name) ++index;
    return *static_cast<T*>(static_cast<XLA_FFI_Scalar*>(frame_.attrs.attrs[index])->value);
  }

  // The size of XLA's thread pool, or 0 if it has none.
  int64_t pool_threads() const {
    int64_t threads = 0;
    XLA_FFI_ThreadPool_NumThreads_Args args{XLA_FFI_ThreadPool_NumThreads_Args_STRUCT_SIZE, nullptr, frame_.ctx,
                                            &threads};
    succeeded(frame_.api->XLA_FFI_ThreadPool_NumThreads(&args));
    return threads;
  }

  // Returns false, and never runs the task, if the pool refuses it.
  bool schedule(XLA_FFI_Task* task, void* data) const {
    XLA_FFI_ThreadPool_Schedule_Args args{XLA_FFI_ThreadPool_Schedule_Args_STRUCT_SIZE, nullptr, frame_.ctx, task,
                                          data};
    return succeeded(frame_.api->XLA_FFI_ThreadPool_Schedule(&args));
  }

 private:
  bool succeeded(XLA_FFI_Error* error) const {
    XLA_FFI_Error_Destroy_Args args{XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr, error};
    if (error) frame_.api->XLA_FFI_Error_Destroy(&args);
    return !error;
  }

  const XLA_FFI_CallFrame& frame_;
};

// An exception must not cross a C interface. JAX raises this error in Python instead.
inline XLA_FFI_Error* failure(const XLA_FFI_CallFrame& frame, XLA_FFI_Error_Code code, const char* message) {
  XLA_FFI_Error_Create_Args args{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, message, code};
  return frame.api->XLA_FFI_Error_Create(&args);
}

// When a handler is registered, XLA calls it once with no arrays, to learn which version it was built for.
inline XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame, void (*function)(const Call&)) noexcept {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata& metadata = *reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)->metadata;
    metadata = {XLA_FFI_Metadata_STRUCT_SIZE,
                {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR}};
    return nullptr;
  }
  try {
    function(Call(*frame));
    return nullptr;
  } catch (const std::bad_alloc&) {
    return failure(*frame, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, "Covey's C++ kernel ran out of memory");
  } catch (const std::exception& error) {
    return failure(*frame, XLA_FFI_Error_Code_INTERNAL, error.what());
  } catch (...) {
    return failure(*frame, XLA_FFI_Error_Code_UNKNOWN, "Covey's C++ kernel failed");
  }
}

}  // namespace covey

// Exports covey::NAME as covey_NAME.
#define HANDLER(name)                                                                               \
  extern "C" [[gnu::visibility("default")]] XLA_FFI_Error* covey_##name(XLA_FFI_CallFrame* frame) { \
    return covey::handle(frame, covey::name);                                                       \
  }
