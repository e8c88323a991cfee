#pragma once

#include "oarlock/vectors/codes/rotated_space.h"
#include "oarlock/vectors/index/structure.h"
#include "oarlock/vectors/search/coded_rows.h"

namespace oarlock::vectors {

/// Rows in k-means clusters, as sign codes relative to their centroids. A search estimates the rows
/// of the nearest clusters, and measures those that the estimates' error leaves in doubt.
class InvertedLists final : public Structure {
 public:
  InvertedLists(Metric metric, FloatMatrix rows, const Work& work);
  InvertedLists(Metric metric, FloatMatrix rows, ArchiveReader& archive);

  std::size_t size() const override { return size_; }
  void write(ArchiveWriter& archive) const override;
  void extend(FloatMatrix rows, const Work& work) override;
  bool is_outgrown(std::size_t built, std::size_t more) const override;
  std::size_t most_effort() const override { return lists_.size(); }
  std::size_t effort_for(std::size_t k, std::size_t for_ten) const override;
  double cost(std::size_t k, std::size_t effort, double share) const override;
  void search(const Search& search, const Work& work) const override;

  /// In the rows' own coordinates, or those of rows of length 1 under the cosine.
  Array<float> plain_centroids(std::size_t dimension) const;
  /// The list of each of these rows, paired with its place among them.
  std::vector<std::pair<Index, Index>> entries_of(Block rows) const;

 private:
  /// The centroids as something to search.
  struct Directory {
    Directory(Metric by, Array<float> rows, std::size_t width);
    Target target() const { return {metric, centroids}; }

    Metric metric;
    Array<float> values;
    FloatMatrix centroids;
    CodedRows codes;
  };

  class Prober;

  FloatMatrix centroids() const { return matrix_of(centroids_.view(), space_.width()); }
  const std::uint8_t* block(Index number) const {
    return blocks_.data() + number * block_bytes(space_.width());
  }
  void make_directories();
  /// Each row's list, paired with the row, in order.
  std::vector<std::pair<Index, Index>> assign(FloatMatrix rows, const Work& work) const;
  /// The same, or nothing where no GPU is to do it.
  std::optional<std::vector<std::pair<Index, Index>>> assign_on_gpu(FloatMatrix rows,
                                                                    const Work& work) const;
  /// The mean size of the list that a row is in, over the mean size of a list.
  double crowding() const;

  RotatedSpace space_;
  Stored<float> centroids_;
  Stored<std::uint8_t> blocks_;
  /// The list of each block. Only a list's last block has empty slots.
  Stored<Index> owners_;
  Stored<Index> list_sizes_;
  double built_crowding_ = 1;
  std::size_t size_ = 0;

  /// The blocks of each list.
  std::vector<std::vector<Index>> lists_;
  std::optional<Directory> by_distance_;
  /// Only under the inner product, with centroids that are not centred.
  std::optional<Directory> by_product_;
};

}  // namespace oarlock::vectors
