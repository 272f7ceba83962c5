#include <random>

#include "examples/pictures/picture.hpp"
#include "tests/examples/examples.hpp"
#include "tests/examples/onnx.hpp"
#include "tests/support/manager.hpp"

namespace rfaas::test {
namespace {

using pictures::Format;
using pictures::Picture;
using pictures::Pixel;
using namespace std::string_literals;

constexpr Pixel red{255, 0, 0, 255};
constexpr Pixel green{0, 255, 0, 255};
constexpr Pixel blue{0, 0, 255, 255};
constexpr Pixel clear{0, 0, 0, 0};

/// A file whose top left quarter has one colour, and the rest another.
std::string painted(Format format, std::size_t width, std::size_t height, Pixel corner,
                    Pixel rest) {
  Picture picture{format, width, height};
  for (std::size_t i = 0; i < picture.pixels.size(); ++i) {
    picture.pixels[i] = i % width < width / 2 && i / width < height / 2 ? corner : rest;
  }
  return encode(picture);
}

std::string with_orientation(std::string jpeg, char orientation) {
  return jpeg.insert(2, "\xFF\xE1\0\x22"s +
                            "Exif\0\0MM\0\x2A\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
                            orientation + "\0\0\0\0\0\0"s);
}

/// The size, and the colours of the corners in reading order.
std::string described(const std::string& file) {
  const Picture picture = pictures::decode(read_file(file));
  std::string text = (picture.format == Format::Png ? "PNG " : "JPEG ") +
                     std::to_string(picture.width) + "x" + std::to_string(picture.height) + " ";
  const std::size_t count = picture.pixels.size();
  for (const std::size_t i :
       {std::size_t{0}, picture.width - 1, count - picture.width, count - 1}) {
    const Pixel& pixel = picture.pixels[i];
    text += pixel[3] == 0    ? '-'
            : pixel[0] > 200 ? 'r'
            : pixel[1] > 200 ? 'g'
            : pixel[2] > 200 ? 'b'
                             : '?';
  }
  return text;
}

class Thumbnailer : public testing::Test {
 protected:
  Words thumbnailer(const Words& arguments) {
    return joined(example("thumbnailer", {"--json", "--side", "64", "--output", out.path()}),
                  arguments);
  }

  TemporaryFolder in;
  TemporaryFolder out;
};

TEST_F(Thumbnailer, KeepsFormatShapeColoursAndOpacityAndNeverEnlarges) {
  Picture noise{Format::Png, 64, 64};
  std::mt19937 random(1);
  for (Pixel& pixel : noise.pixels) {
    std::ranges::generate(pixel, [&] { return static_cast<std::uint8_t>(random() | 1); });
  }
  const Words files{in.write("wide.jpg", painted(Format::Jpeg, 1600, 1200, red, blue)),
                    in.write("tall one.png", painted(Format::Png, 300, 600, clear, green)),
                    in.write("line.png", painted(Format::Png, 1000, 1, red, red)),
                    in.write("small.png", painted(Format::Png, 6, 4, blue, red)),
                    in.write("noise.png", encode(noise))};
  for (const char* transport : {"shm", "tcp"}) {
    const Finished finished = run(thumbnailer(joined(files, {"--transport", transport})));
    EXPECT_EQ(figure(output_of(finished), "thumbnails"), 5);
    EXPECT_PRED2(has, finished.errors, "####] 5/5\n");
    EXPECT_EQ(described(out / "wide.jpg"), "JPEG 64x48 rbbb");
    EXPECT_EQ(described(out / "tall one.png"), "PNG 32x64 -ggg");
    EXPECT_EQ(described(out / "line.png"), "PNG 64x1 rrrr");
    EXPECT_EQ(described(out / "small.png"), "PNG 6x4 brrr");
    EXPECT_TRUE(pictures::decode(read_file(out / "noise.png")).pixels == noise.pixels);
    std::filesystem::remove_all(out.path());
  }
}

TEST_F(Thumbnailer, TurnsPhotographsUpright) {
  const std::array upright{"64x32 rbbb", "64x32 brbb", "64x32 bbbr", "64x32 bbrb",
                           "32x64 rbbb", "32x64 brbb", "32x64 bbbr", "32x64 bbrb"};
  const std::string photograph = painted(Format::Jpeg, 128, 64, red, blue);
  Words files;
  for (char turn = 1; turn <= 8; ++turn) {
    files.push_back(in.write(std::to_string(turn), with_orientation(photograph, turn)));
  }
  output_of(run(thumbnailer(files)));
  for (std::size_t i = 0; i < upright.size(); ++i) {
    EXPECT_EQ(described(out / std::to_string(i + 1)), "JPEG "s + upright[i]) << i + 1;
  }
}

TEST_F(Thumbnailer, ABadPictureFailsAloneAndIsNamedWithItsFault) {
  const std::string jpeg = painted(Format::Jpeg, 640, 640, red, blue);
  const std::string png = painted(Format::Png, 640, 640, red, blue);
  const Finished finished = run(thumbnailer(
      {in.write("first.jpg", jpeg), in.write("cut.jpg", jpeg.substr(0, jpeg.size() / 2)),
       in.write("cut.png", png.substr(0, png.size() / 2)), in.write("odd\nname", "text"),
       in.write("empty.png", ""), in / "gone.png", in.path(), in.write("last.png", png)}));
  EXPECT_EQ(finished.status, 1);
  EXPECT_EQ(figure(finished.output, "failed"), 6);
  for (const char* words : {"cut.jpg: ", "Premature end",
                            "cut.png: ", "PNG: ", "odd\\x0aname: ", "neither a JPEG nor a PNG",
                            "gone.png: No such file", "Is a directory"}) {
    EXPECT_PRED2(has, finished.errors, words);
  }
  EXPECT_EQ(described(out / "first.jpg"), "JPEG 64x64 rbbb");
  EXPECT_EQ(described(out / "last.png"), "PNG 64x64 rbbb");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(out.path()), {}), 2);
}

TEST_F(Thumbnailer, OverwritesNeitherAPictureNorAnothersThumbnail) {
  const std::string file = out.write("a.png", painted(Format::Png, 100, 100, red, red));
  expect_failure(run(thumbnailer({file})), 2, "would be overwritten");
  expect_failure(run(thumbnailer({in / "b.png", in / "more/b.png"})), 2, "would both become");
  expect_failure(run(thumbnailer({})), 2, "at least one PICTURE");
  EXPECT_EQ(described(file), "PNG 100x100 rrrr");
}

class Classifier : public testing::Test {
 protected:
  void SetUp() override { NEEDS_EXAMPLE("classifier"); }

  /// A model of 2 by 2 pixels. Each class's score is the sum of one channel.
  Words colour_model(bool channels_last = false) {
    std::vector weights(3, std::vector<float>(12));
    for (std::size_t i = 0; i < 12; ++i) weights[channels_last ? i % 3 : i / 4][i] = 1;
    const std::string model =
        channels_last ? dense_model({2, 2, 3}, weights) : dense_model({3, 2, 2}, weights);
    return {"--model",     in.write("model.onnx", model),
            "--shape",     channels_last ? "2,2,3" : "3,2,2",
            "--mean",      "5,5,5",
            "--deviation", "10,10,10"};
  }

  TemporaryFolder in;
  std::string picture = in.write("picture", painted(Format::Png, 40, 20, green, blue));
};

TEST_F(Classifier, LoadsTheModelOncePerWorkerAndLabelsEachPicture) {
  const Manager node(in);
  Words words = joined(example("classifier", colour_model()),
                       {"--labels", in.write("labels", "red\r\ngreen\r\nblue"), "--json", "--cores",
                        "3", "--transport", "tcp", "--key-file", key_file(in),
                        "--executors-database", database_of(in, {&node})});
  std::string expected;
  for (std::size_t i = 0; i < 12; ++i) {
    const Pixel colour = std::array{red, green, blue}[i % 3];
    words.push_back(
        in.write(std::to_string(i), painted(Format::Png, 1 + 50 * i, 30, colour, colour)));
    expected += words.back() + '\t' + std::array{"red", "green", "blue"}[i % 3] + "\t100\n";
  }
  const Finished finished = run(words);
  EXPECT_EQ(output_of(finished), expected);
  EXPECT_EQ(figure(finished.errors, "calls"), 3 + 12);
}

TEST_F(Classifier, LaysThePictureOutAsTheModelWants) {
  const auto guess = [&](const Words& model, const Words& flags = {}) {
    return output_of(run(joined(example("classifier", {picture}), joined(model, flags))));
  };
  EXPECT_EQ(guess(colour_model()), picture + "\t2\t74.5\n");
  EXPECT_EQ(guess(colour_model(true)), picture + "\t2\t74.5\n");
  EXPECT_EQ(guess(colour_model(), {"--bgr"}), picture + "\t0\t74.5\n");
  const std::string grey =
      in.write("grey.onnx", dense_model({1, 2, 2}, {{0, 1, 0, 0}, {1, 0, 0, 0}}));
  EXPECT_EQ(guess({"--model", grey, "--shape", "1,2,2", "--mean", "0,0,0", "--deviation", "1,1,1"}),
            picture + "\t1\t149.685\n");
}

TEST_F(Classifier, ABadPictureFailsAlone) {
  const Finished finished = run(joined(example("classifier", colour_model()),
                                       {in.write("bad", "text"), in / "gone", picture}));
  EXPECT_EQ(finished.status, 1);
  EXPECT_EQ(finished.output, picture + "\t2\t74.5\n");
  EXPECT_PRED2(has, finished.errors, "neither a JPEG nor a PNG");
  EXPECT_PRED2(has, finished.errors, "gone: No such file");
}

TEST_F(Classifier, SaysWhatIsWrongWithTheModel) {
  const auto with = [&](const Words& flags) {
    return run(joined(example("classifier", {picture}), joined(colour_model(), flags)));
  };
  expect_failure(run(example("classifier", {picture})), 2, "--model needs a value");
  expect_failure(with({"--model", in / "gone.onnx"}), 1, "gone.onnx: No such file");
  expect_failure(with({"--model", picture}), 1, "cannot load the model");
  expect_failure(with({"--shape", "3,5,5"}), 1, "--shape");
  expect_failure(with({"--shape", "2,2,2"}), 2, "1 or 3 channels");
  expect_failure(with({"--deviation", "1,0,1"}), 2, "--deviation takes three numbers");
  expect_failure(with({"--mean", "1,2"}), 2, "--mean takes three numbers");
  expect_failure(run(with_wrong_answers(in, "classifier", joined(colour_model(), {picture}))), 1,
                 "results differ");
}

}  // namespace
}  // namespace rfaas::test
