// The bundle within a zip file.
#pragma once

#include <filesystem>
#include <string>

#include "formats/bundle/file_driver.h"

namespace firstdiff {

/// `file` must be open on the zip at `path`, which `what` names in errors. This checks the CRC of
/// the zip's only bundle, makes `file` read that bundle, and returns the entry's name.
std::string enter_zipped_bundle(const std::filesystem::path& path, const std::string& what,
                                DriverFile& file);

}  // namespace firstdiff
