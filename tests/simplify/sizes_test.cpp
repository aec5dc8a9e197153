#include <gtest/gtest.h>

#include "tempra/simplify.h"

namespace tempra {
namespace {

TEST(Sizes, AreReadHoweverTheyAreTyped) {
  const std::vector<ImageSize> expected{{480, 640}, {720, 1280}};
  for (const char* text : {
           "480x640,720x1280",
           "480,640\n720.0,1280.0\n",
           "480 X 640; 720\u00D71280; 480*640",
           "RESOLUTIONS_2 = [\n    [480, 640],  # VGA\n    # [1, 1],\n    (720, 1280),\n]\n",
           "[\n  [\n    480,\n    640\n  ],\n  [\n    720,\n    1280\n  ]\n]",
           "\uFEFFheight;width\r\n\"480\";\"640\"\r\n;\r\n720\t1280",
           "Our cameras\rWidth,Height\r640,480\r1280,720",
           "W x H\n640x480\n1280x720",
       }) {
    EXPECT_EQ(parse_sizes(text), expected) << text;
  }
}

TEST(Sizes, AreNotGuessed) {
  for (const char* text :
       {"", "vidoe", "480", "480\n640", "1x3x480x640", "720p,1080p", "-480x640", "0x640", "480.5x640",
        "1,080x1,920", "[480], [640]", "99999999999999999999x1", "480x640,720", "#DIV/0!,640\n720,1280"}) {
    EXPECT_THROW(parse_sizes(text), Error) << text;
  }
}

}  // namespace
}  // namespace tempra
