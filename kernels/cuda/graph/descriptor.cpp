#include "kernels/cuda/graph/descriptor.h"

#include <algorithm>
#include <bit>

#include "kernels/core/backend.h"

namespace firstdiff::cuda::graph {
namespace {

template <class Convert>
auto converted(const std::vector<int64_t>& values, const Convert& convert) {
  std::vector<decltype(convert(0))> all(values.size());
  std::transform(values.begin(), values.end(), all.begin(), convert);
  return all;
}

}  // namespace

Descriptor::Descriptor(const CudnnApi& cudnn, Kind kind) : cudnn_(&cudnn) {
  void* made = nullptr;
  calls().create(static_cast<int>(kind), &made);
  handle_ = Handle(made, Release{&calls().destroy});
}

Descriptor::Descriptor(const CudnnApi& cudnn, const Node& node,
                       const std::vector<Descriptor>& earlier)
    : Descriptor(cudnn, node.kind) {
  const auto wide = [](int64_t bits) { return std::bit_cast<double>(bits); };
  const auto narrow = [&](int64_t bits) { return static_cast<float>(wide(bits)); };
  const auto flag = [](int64_t value) { return static_cast<uint8_t>(value); };
  const auto member = [](int64_t value) { return static_cast<int>(value); };
  const auto descriptor = [&](int64_t number) { return earlier.at(number).get(); };
  for (const auto& [field, values] : node.fields) {
    switch (field.type) {
      case Type::kInt64: set(field, values); break;
      case Type::kDouble: set(field, converted(values, wide)); break;
      case Type::kFloat: set(field, converted(values, narrow)); break;
      case Type::kBool: set(field, converted(values, flag)); break;
      case Type::kDescriptor: set(field, converted(values, descriptor)); break;
      default: set(field, converted(values, member));
    }
  }
  finalize();
}

int64_t Descriptor::read(Field field, int64_t most, void* into) const {
  int64_t count = 0;
  calls().get(get(), field.name, static_cast<int>(field.type), most, &count, into);
  return into == nullptr ? count : std::min(count, most);
}

std::vector<Descriptor> Descriptor::parts(Field field, Kind kind, int64_t most) const {
  std::vector<Descriptor> found;
  std::vector<void*> handles(most);
  for (void*& handle : handles) handle = found.emplace_back(*cudnn_, kind).get();
  if (most > 0) found.erase(found.begin() + read(field, most, handles.data()), found.end());
  return found;
}

Descriptor Descriptor::part(Field field, Kind kind) const {
  std::vector<Descriptor> found = parts(field, kind, 1);
  if (found.empty()) fail<Unsupported>("cuDNN left its attribute {} empty", field.name);
  return std::move(found[0]);
}

}  // namespace firstdiff::cuda::graph
