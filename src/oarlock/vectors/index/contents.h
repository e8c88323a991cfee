#pragma once

#include "oarlock/vectors/index.h"
#include "oarlock/vectors/index/row_store.h"
#include "oarlock/vectors/index/structure.h"

namespace oarlock::vectors {

struct IndexSettings {
  VectorIndex::Kind kind;
  Metric metric;
  std::size_t dimension;
};

/// The rows of an index, and the structure over them. It takes no locks.
///
/// A structure is built again once the rows have outgrown it or a quarter of them are hidden. That
/// keeps it as good as one built at once, at a constant cost for each change on average.
class Contents {
 public:
  /// Throws std::invalid_argument for settings that no index has.
  explicit Contents(IndexSettings settings);
  /// Inverted lists over rows that stay in the file. They are never built again.
  static Contents over_file(Metric metric, const RowFile& file,
                            std::optional<std::span<const std::int64_t>> ids, const Work& work);
  static Contents read(ArchiveReader& archive, const SourceSearch& search);
  void write(ArchiveWriter& archive) const;

  const IndexSettings& settings() const { return settings_; }
  const RowStore& rows() const { return rows_; }

  /// Throws unless the index takes rows of that kind and dimension.
  void require_fitting(const Rows& given, const char* name) const;

  void search(const Rows& queries, const SearchOptions& options, const Answers& answers,
              const Work& work) const;

  bool is_rebuilt_by_adding(std::size_t count) const;
  bool is_rebuilt_by_removing(std::size_t count) const;
  Contents rebuilt_with(const Rows& vectors, std::span<const std::int64_t> ids,
                        const Work& work) const;
  Contents rebuilt_without(std::span<const Index> dropped, const Work& work) const;

  std::size_t rows_in_batch() const;
  void append_hidden(const Rows& vectors, std::span<const std::int64_t> ids, const Work& work);
  /// The default effort, if the rows have grown much since it was measured.
  std::optional<std::size_t> measure_effort_if_due(const Work& work) const;
  void reveal(std::size_t first, std::optional<std::size_t> effort);
  void hide(std::span<const Index> rows) { rows_.hide(rows); }

 private:
  /// Reveals all the rows, and builds over them.
  Contents(IndexSettings settings, RowStore rows, const Work& work);

  IndexSettings settings_;
  RowStore rows_;
  /// There is none for a few rows, nor for packed or sparse ones.
  std::unique_ptr<Structure> structure_;
  std::size_t built_from_ = 0;
  std::size_t effort_ = 1;
  std::size_t effort_measured_at_ = 0;
};

}  // namespace oarlock::vectors
