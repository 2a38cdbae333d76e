// The bundle within a zip file.
#pragma once

#include <filesystem>
#include <string>

#include "formats/bundle/file_driver.h"

namespace firstdiff {

/// `file` is open on the zip at `path`, which `what` names. Turns it to the zip's only bundle,
/// whose CRC is checked, and returns that entry's name.
std::string enter_zipped_bundle(const std::filesystem::path& path, const std::string& what,
                                DriverFile& file);

}  // namespace firstdiff
