// Loading cuDNN and cuBLAS, and knowing where they came from. None of it needs a GPU.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "formats/core/stack.h"
#include "kernels/cuda/driver/library_name.h"
#include "kernels/cuda/libraries/cublas_api.h"
#include "kernels/cuda/libraries/cudnn_api.h"
#include "kernels/cuda/libraries/stack_files.h"

namespace firstdiff::cuda {

class Libraries {
 public:
  /// Loads the named files, and takes what they lack from the environment if it is there. Throws
  /// StackUnavailable if a named library does not load, or is served by a file that was not named.
  explicit Libraries(const StackFiles& stack);

  /// These throw Unsupported if the library is absent.
  [[nodiscard]] const CudnnApi& cudnn() const;
  [[nodiscard]] const CublasApi& cublas() const;

  /// Null before cuBLAS 11.
  [[nodiscard]] const CublasLtApi* cublas_lt() const { return cublas_lt_.get(); }

  /// Throws Unsupported if a named cuDNN 8 lacks a part that a convolution, or else the gradient of
  /// its filter, would load.
  void require_convolution_parts(bool filter_gradient) const;

  /// Throws StackUnavailable if a part of a named library has been loaded from elsewhere. Cheap
  /// unless something was loaded since the last call.
  void refuse_foreign_parts();

  /// Adds the libraries that are mapped now, warnings about them, and the environment.
  void describe(StackDescription& stack) const;

 private:
  void name_files(const StackFiles& stack);
  void load_cublas();
  void load_cudnn();
  [[nodiscard]] bool is_named(Family family) const { return named_.contains(family); }
  [[nodiscard]] std::string missing_cudnn8_part(std::initializer_list<const char*> stems) const;
  void refuse_foreign_calls(const Api& api, Family family) const;
  void describe_origin(Family family, const Api* api, StackDescription& stack) const;

  std::map<Family, std::set<std::filesystem::path>> named_;  ///< With links resolved.
  std::map<std::string, std::filesystem::path> named_by_stem_;
  std::map<Family, std::string> absent_;  ///< Why a library could not be loaded.
  std::unique_ptr<CudnnApi> cudnn_;
  std::unique_ptr<CublasApi> cublas_;
  std::unique_ptr<CublasLtApi> cublas_lt_;
  uint64_t checked_loads_ = 0;
};

/// Adds the CUDA libraries among a process's files that are not listed yet, and warns of mixtures.
void describe_mapped(const std::vector<MappedFile>& files, StackDescription& stack);

/// The variables of `variables` (NAME=VALUE, ending in a null) that NVIDIA's libraries may read.
std::map<std::string, std::string> cuda_variables(const char* const* variables);

}  // namespace firstdiff::cuda
