#include "formats/zip/zip_directory.h"

#include <algorithm>

#include "base/error.h"
#include "formats/core/bytes.h"

namespace firstdiff {
namespace {

constexpr int64_t kZip64Marker = 0xFFFFFFFF;  // A field that has its value in the zip64 extra.

constexpr int64_t kMaxZipDirectoryBytes = int64_t{128} << 20;  // Some million entries.

// Reads the fields of zip records in turn, never past the end.
class ZipCursor {
 public:
  ZipCursor(std::string bytes, const std::string& what) : bytes_(std::move(bytes)), what_(what) {}

  [[nodiscard]] bool done() const { return at_ == bytes_.size(); }

  std::string take(int64_t count) {
    if (std::cmp_greater(count, bytes_.size() - at_)) damaged();
    std::string taken = bytes_.substr(at_, static_cast<size_t>(count));
    at_ += taken.size();
    return taken;
  }

  int64_t number(size_t width) {
    const auto value =
        static_cast<int64_t>(little_endian(take(static_cast<int64_t>(width)), 0, width));
    if (value < 0) damaged();
    return value;
  }

  void expect(std::string_view signature) {
    if (number(4) != static_cast<int64_t>(little_endian(signature, 0, 4))) damaged();
  }

  [[noreturn]] void damaged() const { fail("{} is damaged: its zip directory is invalid", what_); }

 private:
  std::string bytes_;
  size_t at_ = 0;
  const std::string& what_;
};

struct CentralDirectory {
  std::string records;
  int64_t count = 0;
};

// The directory is found through the records at the end of the archive.
CentralDirectory central_directory(const Array& archive, const std::string& what) {
  constexpr int64_t kLocatorBytes = 20;
  constexpr int64_t kEndBytes = 22;
  constexpr int64_t kTailBytes = kLocatorBytes + kEndBytes + 65535;  // With the longest comment.
  const int64_t total = byte_count(archive.type());
  const std::string tail = read_text(archive, std::max<int64_t>(total - kTailBytes, 0), kTailBytes);
  const size_t at =
      tail.size() < kEndBytes ? std::string::npos : tail.rfind("PK\5\6", tail.size() - kEndBytes);
  if (at == std::string::npos) {
    fail("{} is truncated: its zip directory is missing; was its download or copy cut short?",
         what);
  }

  ZipCursor end(tail.substr(at + 10), what);
  int64_t count = end.number(2);
  int64_t size = end.number(4);
  int64_t start = end.number(4);
  if (at >= kLocatorBytes && tail.compare(at - kLocatorBytes, 4, "PK\6\7") == 0) {
    ZipCursor locator(tail.substr(at - kLocatorBytes + 8), what);
    ZipCursor end64(read_text(archive, locator.number(8), 56), what);
    end64.expect("PK\6\6");
    end64.take(28);
    count = end64.number(8);
    size = end64.number(8);
    start = end64.number(8);
  }
  if (start > total || size > total - start) end.damaged();
  if (size > kMaxZipDirectoryBytes) {
    fail("{} is refused: its zip directory takes {}, and the limit is {}", what, size_text(size),
         size_text(kMaxZipDirectoryBytes));
  }
  return {read_text(archive, start, size), count};
}

// `fields` are in the order that the zip64 extra gives them.
void widen_to_zip64(ZipCursor extras, std::initializer_list<int64_t*> fields) {
  if (std::ranges::none_of(fields, [](auto* f) { return *f == kZip64Marker; })) return;
  while (extras.number(2) != 1) extras.take(extras.number(2));
  extras.take(2);
  for (int64_t* field : fields) {
    if (*field == kZip64Marker) *field = extras.number(8);
  }
}

// Tools on Windows write backslashes.
std::string with_forward_slashes(std::string name) {
  std::ranges::replace(name, '\\', '/');
  return name;
}

// No CRC covers an entry's name, so it is compared with its copy in the local header.
int64_t zip_data_offset(const Array& archive, int64_t local_header, const std::string& name,
                        const std::string& what) {
  constexpr int64_t kFixedBytes = 30;
  ZipCursor header(read_text(archive, local_header, kFixedBytes + std::ssize(name)), what);
  header.expect("PK\3\4");
  header.take(22);
  const int64_t name_bytes = header.number(2);
  const int64_t extra_bytes = header.number(2);
  if (with_forward_slashes(header.take(name_bytes)) != name) header.damaged();
  return local_header + kFixedBytes + name_bytes + extra_bytes;
}

ZipEntry next_zip_entry(ZipCursor& directory, const ArrayPtr& archive, const std::string& what) {
  ZipEntry entry;
  directory.expect("PK\1\2");
  directory.take(4);  // Versions.
  const bool encrypted = directory.number(2) % 2 == 1;
  const int64_t method = directory.number(2);
  directory.take(4);  // Time and date.
  entry.crc = static_cast<uint32_t>(directory.number(4));
  int64_t packed_size = directory.number(4);
  entry.size = directory.number(4);
  const int64_t name_bytes = directory.number(2);
  const int64_t extra_bytes = directory.number(2);
  const int64_t comment_bytes = directory.number(2);
  directory.take(8);  // Disk and permissions.
  int64_t local_header = directory.number(4);
  entry.name = with_forward_slashes(directory.take(name_bytes));
  widen_to_zip64({directory.take(extra_bytes), what}, {&entry.size, &packed_size, &local_header});
  directory.take(comment_bytes);

  entry.deflated = method == 8;
  if (encrypted || (method != 0 && !entry.deflated)) {
    fail("'{}' in {} is {}; only stored and deflated entries can be read, so unpack it first",
         printable(entry.name), what,
         encrypted ? "encrypted" : text("packed with zip method {}", method));
  }
  constexpr int64_t kBestDeflateRatio = 1032;
  if (entry.deflated ? entry.size / kBestDeflateRatio > packed_size : entry.size != packed_size) {
    directory.damaged();
  }
  entry.offset = zip_data_offset(*archive, local_header, entry.name, what);
  entry.packed = typed_view(archive, entry.offset, bytes_type(packed_size), what);
  return entry;
}

// Entries that share their bytes let a small archive unpack to any size.
void refuse_overlapping_entries(const std::vector<ZipEntry>& entries, const std::string& what) {
  std::vector<const ZipEntry*> sorted;
  sorted.reserve(entries.size());
  for (const ZipEntry& entry : entries) sorted.push_back(&entry);
  std::ranges::stable_sort(sorted, {}, &ZipEntry::offset);
  for (size_t i = 1; i < sorted.size(); ++i) {
    const ZipEntry& before = *sorted[i - 1];
    if (before.offset + byte_count(before.packed->type()) >= sorted[i]->offset) {
      fail("{} is damaged: its entries '{}' and '{}' overlap", what, printable(before.name),
           printable(sorted[i]->name));
    }
  }
}

bool is_folder_or_clutter(const ZipEntry& entry) {
  const std::string path = "/" + entry.name;
  const std::string_view file = std::string_view(path).substr(path.rfind('/') + 1);
  return file.empty() || file == ".DS_Store" ||
         (file.starts_with("._") && path.find("/__MACOSX/") != std::string::npos);
}

}  // namespace

std::vector<ZipEntry> list_zip(const ArrayPtr& archive, const std::string& what) {
  CentralDirectory found = central_directory(*archive, what);
  ZipCursor directory(std::move(found.records), what);
  std::vector<ZipEntry> entries;
  while (!directory.done()) entries.push_back(next_zip_entry(directory, archive, what));
  // Instead of using zip64, old tools let the count wrap around or stop at its largest value.
  const int64_t count = std::ssize(entries);
  if ((count - found.count) % 65536 != 0 && found.count != std::min<int64_t>(count, UINT16_MAX))
    directory.damaged();
  refuse_overlapping_entries(entries, what);
  std::erase_if(entries, is_folder_or_clutter);
  return entries;
}

}  // namespace firstdiff
