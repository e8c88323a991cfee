// Tapes, written out as kernels. The source holds only their shapes, so it is the same for any
// constants, indices and number of elements.
#pragma once

#include <string>
#include <unordered_map>

#include "oarlock/optimize/model/program.h"

namespace oarlock::optimize {

/// The elements of a pattern that one work-group takes.
inline constexpr Index kTapeGroupSize = 64;

/// What the kernels read besides the variables, parameters and multipliers.
struct TapeData {
  Array<double> numbers;
  Array<Index> words;
};

/// The kernel that runs all of a pass's tapes, and how to launch it.
struct PassKernel {
  const char* name;
  std::string source;
  Index groups;
  /// The place in `TapeData::words` of its table of groups.
  Index table;
};

class TapeWriter {
 public:
  /// The kernel takes (x, parameters, y, numbers, words, terms, table, objective_weight).
  /// Throws DeviceError if the tapes are too long to compile.
  PassKernel kernel_of_pass(const char* name, const Pass& pass);

  const TapeData& data() const { return data_; }

 private:
  std::string write(const Pass::Part& part, Array<Index>& about);
  std::string input(const Pattern& pattern, const Instruction& step, Array<Index>& about);
  Index place_of(const Places& places);
  Index place_of(const Array<double>& column);

  TapeData data_;
  std::unordered_map<const void*, Index> stored_;
};

/// The kernels of all of a program's passes.
struct Tapes {
  explicit Tapes(const Program& program);

  std::string source() const;
  /// The same with floats in place of doubles.
  std::string single_precision_source() const;

  TapeWriter writer;
  PassKernel objective;
  PassKernel gradient;
  PassKernel constraints;
  PassKernel jacobian;
  PassKernel hessian;
};

}  // namespace oarlock::optimize
