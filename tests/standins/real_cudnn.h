// The real cuDNN beneath the faulty stand-in.
#pragma once

namespace standin {

/// A function of the library that FIRSTDIFF_STANDIN_CUDNN names. Aborts if there is none.
void* real_function(const char* name);

template <class Result = int, class... Args>
Result call_real(const char* name, Args... arguments) {
  return reinterpret_cast<Result (*)(Args...)>(real_function(name))(arguments...);
}

}  // namespace standin
