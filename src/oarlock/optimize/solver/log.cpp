#include "oarlock/optimize/solver/log.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>

namespace oarlock::optimize {

Log::Log(const SolveOptions& options) : options_(options) {
  if (options.output_file.empty()) return;
  file_level_ = options.file_print_level.value_or(options.print_level);
  file_.open(options.output_file, options.file_append ? std::ios::app : std::ios::trunc);
  require_written();
}

void Log::write(int level, std::string_view text) {
  if (level <= file_level_) {
    file_ << text << '\n' << std::flush;
    require_written();
  }
  if (level > options_.print_level) return;
  for (std::size_t begin = 0, end = 0; begin <= text.size(); begin = end + 1) {
    end = std::min(text.find('\n', begin), text.size());
    const std::string_view line = text.substr(begin, end - begin);
    if (options_.log) {
      options_.log(line);
    } else {
      std::printf("%.*s\n", static_cast<int>(line.size()), line.data());
      std::fflush(stdout);
    }
  }
}

void Log::require_written() const {
  if (file_) return;
  throw std::filesystem::filesystem_error("cannot write", options_.output_file,
                                          {errno, std::generic_category()});
}

}  // namespace oarlock::optimize
