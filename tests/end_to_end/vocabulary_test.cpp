#include <gmock/gmock.h>

#include <set>

#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

using testing::ElementsAre;

template <class Range>
concept CanBeCut = requires(Range&& values) { chunks(std::forward<Range>(values), 1); };

static_assert(CanBeCut<const std::vector<int>&> && CanBeCut<std::span<int>>);
static_assert(!CanBeCut<std::vector<int>>, "the spans would dangle");

TEST(Chunks, CoverTheValuesInPlaceAndOnlyTheLastIsShort) {
  std::array values{1, 2, 3, 4, 5};
  const auto pieces = chunks(values, 2);
  ASSERT_EQ(pieces.size(), 3U);
  EXPECT_TRUE(std::ranges::equal(pieces[1], std::array{3, 4}));
  EXPECT_EQ(pieces[2].size(), 1U);
  pieces[2][0] = 50;
  EXPECT_THAT(values, ElementsAre(1, 2, 3, 4, 50));
  EXPECT_EQ(chunks(values, 5).size(), 1U);
  EXPECT_EQ(chunks(values, SIZE_MAX).size(), 1U);
}

TEST(Chunks, OfNoValuesAreNoneAndOfNoSizeAreRefused) {
  const std::vector<int> none;
  EXPECT_TRUE(chunks(none, 3).empty());
  EXPECT_TRUE(fails_with([&] { chunks(none, 0); }, ErrorCode::InvalidArgument, {"at least one"}));
}

TEST(ErrorCodes, EachHaveANameOfTheirOwn) {
  std::set<std::string_view> names;
  constexpr auto last = static_cast<unsigned>(ErrorCode::DataLost);
  for (unsigned code = 0; code <= last; ++code)
    names.insert(to_string(static_cast<ErrorCode>(code)));
  EXPECT_EQ(names.size(), last + 1);
  EXPECT_EQ(to_string(ErrorCode::OutputTooSmall), "OutputTooSmall");
  EXPECT_EQ(to_string(ErrorCode{200}), "Unknown");
}

TEST(AccessFlags, CanBeAddedInPlace) {
  rdmalib::Access access = rdmalib::Access::LocalRead;
  access |= rdmalib::Access::RemoteRead;
  EXPECT_EQ(to_string(access), "LocalRead | RemoteRead");
}

}  // namespace
}  // namespace rfaas::test
