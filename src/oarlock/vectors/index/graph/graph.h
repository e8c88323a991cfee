#pragma once

#include "oarlock/vectors/codes/rotated_space.h"
#include "oarlock/vectors/index/structure.h"

namespace oarlock::vectors {

/// A graph of near rows in which a vertex holds the sign codes of its 32 neighbours, so that a
/// visit measures one row and estimates 32 (SymphonyQG).
///
/// Equal rows share a vertex. The vertices that it was built with are in random order, and each
/// higher level links the first sixteenth of those below. Within a level, the first vertex leads to
/// all the others.
class Graph final : public Structure {
 public:
  Graph(Metric metric, FloatMatrix rows, const Work& work);
  Graph(Metric metric, FloatMatrix rows, ArchiveReader& archive);

  std::size_t size() const override { return next_copy_.size(); }
  void write(ArchiveWriter& archive) const override;
  void extend(FloatMatrix rows, const Work& work) override;
  std::size_t rows_in_batch() const override { return 32; }
  bool is_outgrown(std::size_t built, std::size_t more) const override;
  std::size_t most_effort() const override { return size(); }
  std::size_t effort_for(std::size_t k, std::size_t for_ten) const override;
  double cost(std::size_t k, std::size_t effort, double share) const override;
  void search(const Search& search, const Work& work) const override;

 private:
  friend class Walker;
  friend class Inserter;
  friend class DeviceGraph;

  struct Vertex {
    Index row;
    /// The last of the other rows that equal it, or kNone.
    Index last_copy;
  };

  void fold_equal_rows(FloatMatrix rows, const Work& work);
  void place_vertices(FloatMatrix rows, Array<float>& placed, const Work& work) const;

  /// Turns a placed row into a point among which near ones are to be linked.
  void shape_for_linking(float* placed) const;

  Metric metric_;
  RotatedSpace space_;
  Stored<Vertex> vertices_;
  /// For each row that is a copy, the one before it, or kNone.
  Stored<Index> next_copy_;
  /// A block for each vertex, from the lowest level up.
  std::vector<Stored<std::uint8_t>> levels_;
};

}  // namespace oarlock::vectors
