#pragma once

#include <filesystem>
#include <string>

namespace weft::detail {

/// The user's key file: weft/key in XDG_CONFIG_HOME, or else in .config of the home directory. Throws if there is none.
std::filesystem::path key_file_path();

/// Returns the key, after making the file with a random one if it does not exist. Throws if other users could read or
/// replace what it holds.
std::string read_key_file(const std::filesystem::path& path);

}  // namespace weft::detail
