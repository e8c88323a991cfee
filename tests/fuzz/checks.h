// What the fuzzers demand of a reader, besides silence from the sanitizers.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "oarlock/core/error.h"
#include "oarlock/optimize/formats/text_file.h"
#include "oarlock/optimize/model.h"

namespace oarlock::fuzz {

/// A refusal must start with the file's name, and be fit to print.
inline void check_refusal(const FormatError& error, std::string_view source) {
  const std::string_view message = error.what();
  if (message.starts_with(source) && optimize::printable(message) == message) return;
  std::fprintf(stderr, "a poor refusal: %s\n", error.what());
  std::abort();
}

/// Runs every tape, so that a bad index in a model that was accepted shows.
inline void evaluate_all(const optimize::Model& model) {
  const std::span<const double> x = model.get(optimize::Model::Field::kStart);
  model.objective(x);
  model.gradient(x);
  model.constraints(x);
  model.jacobian(x);
  model.hessian(x, std::vector<double>(model.ncon(), 1));
}

}  // namespace oarlock::fuzz
