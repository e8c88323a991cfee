#pragma once

#include <filesystem>

#include "oarlock/optimize/formats/nl/problem.h"

namespace oarlock::optimize::nl {

/// The path without `.nl` or `.nl.gz`.
std::filesystem::path stub_of(std::filesystem::path path);

/// Parses the file, and takes names from STUB.row and STUB.col. Either is passed over if it cannot
/// be read or is of another model, since names serve only messages.
Problem read_problem(const std::filesystem::path& path);

}  // namespace oarlock::optimize::nl
