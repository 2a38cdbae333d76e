// A manifest to and from its whole text.
#pragma once

#include "formats/bundle/manifest_writer.h"

namespace firstdiff::testing {

inline std::string text_of(const EncodedManifest& encoded) {
  const DatasetLayout& layout = encoded.layout;
  std::string source(static_cast<size_t>(layout.bytes()), '\0');
  const auto bytes = std::as_writable_bytes(std::span(source));
  ChunkDecoder decoder;
  for (int64_t chunk = 0; chunk < layout.chunks(); ++chunk) {
    decoder.decode(encoded.frames.at(chunk), layout.format(),
                   bytes.subspan(chunk * kChunkBytes, layout.bytes_in_chunk(chunk)));
  }
  return source;
}

inline std::string manifest_text(const Manifest& manifest) {
  ManifestWriter writer;
  for (const auto& [name, entry] : manifest.datasets) writer.add_dataset(name, entry);
  return text_of(writer.finish(manifest.recording));
}

inline Manifest manifest_from(std::string source, const ManifestLimits& limits = {}) {
  return parse_manifest([&] { return std::exchange(source, {}); }, limits);
}

}  // namespace firstdiff::testing
