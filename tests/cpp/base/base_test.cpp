#include <unistd.h>

#include <fstream>
#include <set>

#include "base/local_array.h"
#include "base/memory/arena.h"
#include "base/memory/file.h"
#include "base/numbers/convert.h"
#include "support/support.h"

namespace onward::testing {
namespace {

TEST(Arena, ReusesBlocksAndFreesIdleOnes) {
  const auto arena = std::make_shared<Arena>(host_device());
  const void* first = arena->allocate(5000)->handle();
  EXPECT_EQ(arena->allocate(4900)->handle(), first);
  EXPECT_GE(arena->idle_bytes(), 5000);
  for (int i = 0; i < 40; ++i) arena->end_run();
  EXPECT_EQ(arena->idle_bytes(), 0);
}

TEST(Arena, KeepsALargeWorkspaceWhileSizesVary) {
  const auto arena = std::make_shared<Arena>(host_device());
  arena->allocate(4000);
  const void* large = arena->allocate(12000)->handle();
  for (int i = 0; i < 40; ++i, arena->end_run()) {
    EXPECT_EQ(arena->allocate(4000, Arena::Fit::kRoomiest)->handle(), large);
  }
  for (int i = 0; i < 40; ++i, arena->end_run()) arena->allocate(100, Arena::Fit::kRoomiest);
  EXPECT_LT(arena->idle_bytes(), 4000);
}

TEST(Arena, KeepsWithinItsLimit) {
  const auto arena = std::make_shared<Arena>(host_device(), Arena::Limit{10000, "the_limit"});
  arena->allocate(9000);
  const auto first = arena->allocate(3000);  // It must not take the idle block, which is too large.
  const auto second = arena->allocate(6900);  // It fits only if it is not rounded up.
  EXPECT_TRUE(fails_with(ErrorCode::kFail, "the_limit is 10000", [&] { arena->allocate(200); }));
}

TEST(Arena, BuffersOutliveIt) {
  const Tensor tensor = std::make_shared<Arena>(host_device())->tensor(DType::kInt64, {1});
  *tensor.data<int64_t>() = 7;
  EXPECT_EQ(tensor.to_int(), 7);
}

TEST(Shape, RefusesWhatCannotBeAddressed) {
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, "too many elements", [] {
    element_count(Shape{0, int64_t{1} << 40, int64_t{1} << 40});
  }));
  EXPECT_TRUE(
      fails_with(ErrorCode::kInvalidArgument, "negative", [] { element_count(Shape{-1}); }));
}

TEST(Convert, EveryNarrowFloatSurvivesARoundTrip) {
  for (int number = 1; number < kDTypeCount; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!is_float(dtype) || info(dtype).bits > 16) continue;
    for (uint32_t bits = 0; bits < 1U << info(dtype).bits; ++bits) {
      const double value = decode_small_float(dtype, bits);
      if (std::isnan(value)) continue;
      ASSERT_EQ(encode_small_float(dtype, value, false), bits) << to_string(dtype);
    }
  }
}

TEST(Convert, KnowsWhichCastsLoseNothing) {
  using enum DType;
  EXPECT_TRUE(is_lossless(kFloat16, kFloat32) && is_lossless(kInt32, kFloat64));
  EXPECT_TRUE(is_lossless(kUInt8, kInt16) && is_lossless(kBool, kFloat16));
  EXPECT_FALSE(is_lossless(kInt32, kFloat32) || is_lossless(kFloat16, kBFloat16));
  EXPECT_FALSE(is_lossless(kInt8, kUInt64) || is_lossless(kUInt8, kInt8));
}

#ifdef __linux__
TEST(Tensor, ACopyOfAMappedOneLeavesNoPageOfTheFileInMemory) {
  constexpr size_t kPage = 4096;
  // With this offset, no piece starts where a fault's range does.
  constexpr size_t kOffset = 5 * kPage + 1;
  constexpr int64_t kBytes = 9 << 20;
  const auto path = std::filesystem::path(::testing::TempDir()) / "onward-mapped-file";
  std::ofstream(path) << std::string(kOffset, 'a') << std::string(kBytes, 'b');
  const auto file = map_file(path);
  std::filesystem::remove(path);
  const Tensor mapped(DType::kUInt8, {kBytes}, file, kOffset);
  const Tensor copy = mapped.owned();

  // Each page has a word there, whose top bit says that it is in memory.
  std::vector<int64_t> pages(file->size() / kPage);
  std::ifstream map;
  map.rdbuf()->pubsetbuf(nullptr, 0);
  map.open("/proc/self/pagemap");
  map.seekg(static_cast<std::streamoff>(reinterpret_cast<uintptr_t>(file->handle()) / kPage * 8));
  map.read(reinterpret_cast<char*>(pages.data()), std::ssize(pages) * 8);
  if (!map || sysconf(_SC_PAGESIZE) != kPage) GTEST_SKIP() << "needs a map of 4 KiB pages";
  EXPECT_EQ(std::ranges::count_if(pages, [](int64_t page) { return page < 0; }), 0);
  EXPECT_EQ(std::count(copy.bytes(), copy.bytes() + kBytes, std::byte{'b'}), kBytes);
  EXPECT_EQ(mapped.bytes()[-1], std::byte{'a'});
}
#endif

TEST(LocalArray, MakesAndDestroysEachElementWhereverItLies) {
  const auto shared = std::make_shared<int>();
  for (const int size : {0, 1, 4, 5, 100}) {
    {
      const LocalArray<std::shared_ptr<int>, 4> array(size);
      EXPECT_EQ(std::ranges::count(array, nullptr), size);
      std::ranges::fill(array, shared);
      EXPECT_EQ(shared.use_count(), 1 + size);
    }
    EXPECT_EQ(shared.use_count(), 1);
  }
}

TEST(AtomicFile, ChangesNothingUntilItIsCommitted) {
  const auto folder = std::filesystem::path(::testing::TempDir()) / "onward-atomic-file";
  std::filesystem::create_directories(folder);
  const auto contents = [&] {
    std::string word;
    std::ifstream(folder / "file") >> word;
    return word;
  };
  AtomicFile first(folder / "file");
  first.write("old");
  first.commit();
  AtomicFile(folder / "file").write("abandoned");
  EXPECT_EQ(contents(), "old");
  // That counts the folder and the file, and so no draft.
  EXPECT_EQ(std::filesystem::remove_all(folder), 2);
}

}  // namespace
}  // namespace onward::testing
