#include "formats/bundle/zipped_bundle.h"

#include <algorithm>

#include "base/error.h"
#include "formats/bundle/manifest.h"
#include "formats/core/bytes.h"
#include "formats/zip/zip_entry.h"

namespace firstdiff {
namespace {

// A bundle's values are compressed already, so only a small one can shrink much more.
constexpr int64_t kAlwaysUnpackedBytes = int64_t{256} << 20;
constexpr int64_t kMaxBundleDeflateRatio = 100;

std::string entry_text(const ZipEntry& entry, const std::string& what) {
  return text("'{}' in {}", printable(entry.name), what);
}

std::string some_entry_names(const std::vector<ZipEntry>& entries) {
  constexpr size_t kShown = 5;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(entries.size(), kShown); ++i) {
    names.push_back(text("'{}'", printable(entries[i].name)));
  }
  if (entries.size() > kShown) names.push_back(text("and {} more", entries.size() - kShown));
  return join(names, ", ");
}

ZipEntry only_bundle_entry(const std::filesystem::path& path, const std::string& what) {
  const std::vector<ZipEntry> entries = list_zip(file_bytes(path), what);
  std::vector<ZipEntry> bundles;
  for (const ZipEntry& entry : entries) {
    // The name counts too, so that a bundle with a damaged start is not passed over. macOS keeps
    // the attributes of NAME in ._NAME.
    const bool is_attributes = ("/" + entry.name).find("/._") != std::string::npos;
    if ((entry.name.ends_with(".h5") && !is_attributes) ||
        zip_head(entry, std::ssize(kHdf5Signature), entry_text(entry, what)) == kHdf5Signature) {
      bundles.push_back(entry);
    }
  }
  if (entries.empty()) fail("{} is an empty zip file, with no bundle in it", what);
  if (bundles.empty()) {
    const bool nested = std::ranges::any_of(
        entries, [](const ZipEntry& entry) { return entry.name.ends_with(".zip"); });
    fail("{} is a zip file with no bundle in it, only {}{}", what, some_entry_names(entries),
         nested ? "; unpack it, and name the zip file within" : "");
  }
  if (bundles.size() > 1) {
    fail("{} holds several bundles: {}; unpack it, and name one", what, some_entry_names(bundles));
  }
  return bundles.front();
}

}  // namespace

std::string enter_zipped_bundle(const std::filesystem::path& path, const std::string& what,
                                DriverFile& file) {
  const ZipEntry entry = only_bundle_entry(path, what);
  const std::string name = entry_text(entry, what);
  const int64_t packed = byte_count(entry.packed->type());
  if (entry.size > kAlwaysUnpackedBytes && entry.size / kMaxBundleDeflateRatio > packed) {
    fail("{} is refused: it would grow from {} to {}, and the limit is {} times", name,
         size_text(packed), size_text(entry.size), kMaxBundleDeflateRatio);
  }
  if (entry.deflated) {
    file.descriptor = unpack_to_nameless_file(entry, name);
  } else {
    check_zip_crc(entry, name);
    file.start = static_cast<uint64_t>(entry.offset);
  }
  file.size = static_cast<uint64_t>(entry.size);
  return entry.name;
}

}  // namespace firstdiff
