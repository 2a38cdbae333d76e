#include "formats/bundle/hdf5_calls.h"

#include <array>
#include <cstdlib>

#include "base/error.h"

namespace firstdiff {
namespace {

// The innermost message of the last failure, guarded by the lock. HDF5 forgets its own at the next
// call, and unwinding makes several.
std::array<char, 256> hdf5_root_cause{};

herr_t keep_innermost_message(unsigned depth, const H5E_error2_t* error, void* /*data*/) {
  if (depth == 0 && error->desc != nullptr) {
    const size_t size =
        std::string_view(error->desc).copy(hdf5_root_cause.data(), hdf5_root_cause.size() - 1);
    hdf5_root_cause[size] = '\0';
  }
  return 0;
}

herr_t note_hdf5_failure(hid_t stack, void* /*data*/) {
  return H5Ewalk2(stack, H5E_WALK_UPWARD, keep_innermost_message, nullptr);
}

H5::DataType hdf5_16_bit_float(size_t mantissa_bits) {
  const size_t exponent_bits = 15 - mantissa_bits;
  H5::FloatType type(H5::PredType::IEEE_F32LE);
  type.setFields(15, mantissa_bits, exponent_bits, 0, mantissa_bits);
  type.setPrecision(16);
  type.setSize(2);
  type.setEbias((size_t{1} << (exponent_bits - 1)) - 1);
  return {type};
}

H5::DataType hdf5_boolean() {
  const H5::EnumType type(H5::IntType{H5::PredType::STD_I8LE});
  for (int8_t value = 0; const char* name : {"FALSE", "TRUE"}) {
    type.insert(name, &value);
    ++value;
  }
  return {type};
}

std::optional<H5::Attribute> single_valued_attribute(const H5::H5Object& object, const char* name,
                                                     H5T_class_t type_class) {
  if (!object.attrExists(name)) return std::nullopt;
  const H5::Attribute attribute = object.openAttribute(name);
  if (attribute.getTypeClass() != type_class ||
      attribute.getSpace().getSimpleExtentNpoints() != 1) {
    return std::nullopt;
  }
  return attribute;
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock_hdf5() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex);
  // HDF5 leaks after it has met a damaged header, and would complain of that in its own exit
  // handler. This one is registered later, so it runs first.
  [[maybe_unused]] static const int kQuietExit =
      std::atexit([] { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); });
  // A thread-safe build of HDF5 has an error handler per thread.
  thread_local bool prepared = false;
  if (!prepared) {
    H5Eset_auto2(H5E_DEFAULT, note_hdf5_failure, nullptr);
    H5PLset_loading_state(0);
    prepared = true;
  }
  return lock;
}

void with_hdf5(const std::function<void()>& calls) {
  const auto lock = lock_hdf5();
  hdf5_root_cause[0] = '\0';
  try {
    calls();
  } catch (const H5::Exception& error) {
    H5Eclear2(H5E_DEFAULT);
    const std::string cause = hdf5_root_cause.data();
    fail("HDF5 reports: {}", printable(cause.empty() ? error.getDetailMsg() : cause));
  }
}

void check_hdf5(int64_t status) {
  // NOLINTNEXTLINE(cert-err60-cpp): the type that with_hdf5() catches is HDF5's, not ours.
  if (status < 0) throw H5::Exception("", "a call failed");
}

H5::DataType hdf5_type(DType dtype) {
  using H5::PredType;
  switch (dtype) {
    case DType::kFloat64: return {PredType::IEEE_F64LE};
    case DType::kFloat32: return {PredType::IEEE_F32LE};
    case DType::kFloat16:
    case DType::kBFloat16: return hdf5_16_bit_float(traits_of(dtype).digits - 1);
    case DType::kInt64: return {PredType::STD_I64LE};
    case DType::kInt32: return {PredType::STD_I32LE};
    case DType::kInt16: return {PredType::STD_I16LE};
    case DType::kInt8: return {PredType::STD_I8LE};
    case DType::kUInt64: return {PredType::STD_U64LE};
    case DType::kUInt32: return {PredType::STD_U32LE};
    case DType::kUInt16: return {PredType::STD_U16LE};
    // HDF5's floats cannot describe most of these, so their codes are stored.
    case DType::kFloat8E4M3:
    case DType::kFloat8E5M2:
    case DType::kFloat8E4M3Fnuz:
    case DType::kFloat8E5M2Fnuz:
    case DType::kFloat8E8M0:
    case DType::kFloat4Pair:
    case DType::kUInt8: return {PredType::STD_U8LE};
    case DType::kBool: return hdf5_boolean();
  }
  fail("dtype {} does not exist", static_cast<int>(dtype));
}

void write_attribute(const H5::H5Object& object, const char* name, const std::string& value) {
  const H5::StrType type(H5::PredType::C_S1, value.size() + 1);
  type.setCset(H5T_CSET_UTF8);
  object.createAttribute(name, type, H5::DataSpace()).write(type, value.c_str());
}

void write_attribute(const H5::H5Object& object, const char* name, int64_t value) {
  const H5::PredType& type = H5::PredType::STD_I64LE;
  object.createAttribute(name, type, H5::DataSpace()).write(type, &value);
}

void write_attribute(const H5::H5Object& object, const char* name,
                     std::span<const int64_t> values) {
  const H5::PredType& type = H5::PredType::STD_I64LE;
  const hsize_t count = values.size();
  const H5::Attribute attribute = object.createAttribute(name, type, H5::DataSpace(1, &count));
  if (!values.empty()) attribute.write(type, values.data());
}

std::optional<std::string> read_text_attribute(const H5::H5Object& object, const char* name) {
  const auto attribute = single_valued_attribute(object, name, H5T_STRING);
  if (!attribute) return std::nullopt;
  const H5::StrType type = attribute->getStrType();
  std::array<char, 256> letters{};
  if (type.isVariableStr() || type.getSize() >= letters.size()) return std::nullopt;
  attribute->read(type, letters.data());
  return letters.data();
}

std::optional<int64_t> read_integer_attribute(const H5::H5Object& object, const char* name) {
  const auto attribute = single_valued_attribute(object, name, H5T_INTEGER);
  if (!attribute) return std::nullopt;
  int64_t value = 0;
  attribute->read(H5::PredType::NATIVE_INT64, &value);
  return value;
}

}  // namespace firstdiff
