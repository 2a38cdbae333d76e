#include "formats/bundle/chunked_dataset.h"

#include "base/enum_names.h"
#include "base/error.h"
#include "formats/bundle/hdf5_calls.h"

namespace firstdiff {
namespace {

constexpr H5Z_filter_t kZstdFilter = 32015;  // As registered with the HDF Group.

H5Z_filter_t filter_at(const H5::DSetCreatPropList& creation, unsigned position) {
  size_t parameters = 0;
  return H5Pget_filter2(creation.getId(), position, nullptr, &parameters, nullptr, 0, nullptr,
                        nullptr);
}

// Asking a virtual dataset even for its length can open other files, so this comes first.
void check_dataset_storage(const H5::DSetCreatPropList& creation) {
  if (creation.getLayout() == H5D_VIRTUAL) fail("it is a virtual dataset, made of other files");
  if (creation.getExternalCount() != 0) fail("it uses external storage, in other files");
  if (creation.getLayout() != H5D_CHUNKED) fail("it is not stored in chunks");
  if (creation.getNfilters() != 2 || filter_at(creation, 0) != H5Z_FILTER_SHUFFLE ||
      filter_at(creation, 1) != kZstdFilter) {
    fail("its filters are not shuffle followed by zstd");
  }
}

}  // namespace

ChunkedDataset::~ChunkedDataset() {
  const auto lock = lock_hdf5();
  dataset_.reset();
}

void ChunkedDataset::create(const H5::Group& parent, const std::string& name,
                            const DatasetLayout& layout) {
  const auto length = static_cast<hsize_t>(layout.elements);
  const auto chunk = static_cast<hsize_t>(layout.chunk_elements);
  const H5::DSetCreatPropList creation;
  creation.setChunk(1, &chunk);
  creation.setShuffle();
  creation.setFilter(kZstdFilter, H5Z_FLAG_OPTIONAL);  // Optional, as HDF5 never runs it here.
  check_hdf5(H5Pset_obj_track_times(creation.getId(), false));
  dataset_ = std::make_unique<H5::DataSet>(
      parent.createDataSet(name, hdf5_type(layout.dtype), H5::DataSpace(1, &length), creation));
  layout_ = layout;
}

void ChunkedDataset::label(const std::string& tensor_name, const Shape& shape) const {
  write_attribute(*dataset_, "name", tensor_name);
  write_attribute(*dataset_, "shape", shape);
}

void ChunkedDataset::write_frame(int64_t chunk, std::span<const std::byte> frame) const {
  const hsize_t first = chunk * layout_.chunk_elements;
  check_hdf5(H5Dwrite_chunk(dataset_->getId(), H5P_DEFAULT, 0, &first, frame.size(), frame.data()));
}

void ChunkedDataset::open(const H5::Group& parent, const std::string& name) {
  if (!parent.nameExists(name)) fail("it is missing");
  dataset_ = std::make_unique<H5::DataSet>(parent.openDataSet(name));
  check_dataset_storage(dataset_->getCreatePlist());
}

int64_t ChunkedDataset::elements() const {
  const H5::DataSpace space = dataset_->getSpace();
  const int rank = space.getSimpleExtentNdims();
  if (rank != 1) fail("it has {} dimensions instead of one", rank);
  return space.getSimpleExtentNpoints();
}

void ChunkedDataset::expect(const DatasetLayout& layout) {
  if (!(dataset_->getDataType() == hdf5_type(layout.dtype))) {
    fail("its type is not {}", name_of(layout.dtype));
  }
  if (elements() != layout.elements) {
    fail("it has {} instead of {}", count_text(elements(), "element"), layout.elements);
  }
  hsize_t chunk = 0;
  if (dataset_->getCreatePlist().getChunk(1, &chunk) != 1 ||
      chunk != static_cast<hsize_t>(layout.chunk_elements)) {
    fail("its chunks have {} elements instead of {}", chunk, layout.chunk_elements);
  }
  layout_ = layout;
}

int64_t ChunkedDataset::frame_size(int64_t chunk) const {
  const hsize_t first = chunk * layout_.chunk_elements;
  hsize_t size = 0;
  if (H5Dget_chunk_storage_size(dataset_->getId(), &first, &size) < 0 || size == 0) {
    H5Eclear2(H5E_DEFAULT);
    fail("chunk {} is missing", chunk);
  }
  if (size > static_cast<hsize_t>(frame_size_limit(layout_.format()))) {
    fail("chunk {} takes {} bytes to hold {}", chunk, size, layout_.format().bytes);
  }
  return static_cast<int64_t>(size);
}

std::span<const std::byte> ChunkedDataset::read_frame(int64_t chunk,
                                                      std::vector<std::byte>& buffer) const {
  const hsize_t first = chunk * layout_.chunk_elements;
  const auto size = static_cast<size_t>(frame_size(chunk));
  if (buffer.size() < size) buffer.resize(size);
  uint32_t skipped_filters = 0;
#if H5_VERSION_GE(2, 0, 0)
  size_t room = size;
  check_hdf5(H5Dread_chunk2(dataset_->getId(), H5P_DEFAULT, &first, &skipped_filters, buffer.data(),
                            &room));
#else
  check_hdf5(
      H5Dread_chunk(dataset_->getId(), H5P_DEFAULT, &first, &skipped_filters, buffer.data()));
#endif
  if (skipped_filters != 0) fail("it is marked as stored without its filters");
  return {buffer.data(), size};
}

}  // namespace firstdiff
