// Recognises a digit with a network whose activation, mySelu, comes from a plugin.
#include <tempra/tempra.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <limits>
#include <numeric>
#include <random>

namespace fs = std::filesystem;

namespace {

constexpr int kSide = 28;
constexpr const char* kUsage =
    "usage: sample_selu -d FOLDER [--plugin LIB.so] [--digit 0..9] [--model lenet.onnx] [--device DEVICE]\n";

int read_number(std::istream& file) {
  while ((file >> std::ws).peek() == '#') file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  int number = -1;
  file >> number;
  return number;
}

// The ink in [0, 1], from a binary or a plain PGM file, whether it is light on dark or dark on light.
std::vector<float> read_pgm(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw tempra::Error(path.string() + ": cannot read the file");
  std::string magic;
  file >> magic;
  const int width = read_number(file), height = read_number(file), white = read_number(file);
  if ((magic != "P5" && magic != "P2") || width != kSide || height != kSide || white < 1 || white > 255) {
    throw tempra::Error(path.string() + ": this is not a 28x28 PGM picture of 8 bits");
  }
  file.get();
  std::vector<float> ink(kSide * kSide);
  for (float& pixel : ink) pixel = static_cast<float>(magic == "P5" ? file.get() : read_number(file)) / white;
  if (!file) throw tempra::Error(path.string() + ": the picture is cut short");
  if (std::reduce(ink.begin(), ink.end()) > 0.5 * ink.size()) {
    for (float& pixel : ink) pixel = 1 - pixel;
  }
  return ink;
}

std::string any_digit(const fs::path& folder) {
  std::vector<std::string> digits;
  for (int digit = 0; digit < 10; ++digit) {
    if (exists(folder / (std::to_string(digit) + ".pgm"))) digits.push_back(std::to_string(digit));
  }
  if (digits.empty()) throw tempra::Error(folder.string() + " holds none of 0.pgm to 9.pgm");
  return digits[std::random_device()() % digits.size()];
}

void print_model(const fs::path& model) {
  tempra::ModelInfo info = tempra::read_model_info(model);
  std::printf("Input filename:   %s\n", model.c_str());
  std::printf("ONNX IR version:  %d\n", static_cast<int>(info.ir_version));
  std::printf("Opset version:    %d\n", info.opsets[""]);
  std::printf("Producer name:    %s\n", info.producer_name.c_str());
  std::printf("Producer version: %s\n", info.producer_version.c_str());
}

void print_picture(const std::vector<float>& ink) {
  constexpr std::string_view kShades = " .:-=+*#%@";
  for (std::size_t i = 0; i < ink.size(); ++i) {
    std::putchar(kShades[std::clamp(static_cast<int>(ink[i] * 10), 0, 9)]);
    if (i % kSide == kSide - 1) std::putchar('\n');
  }
}

bool recognise(std::map<std::string, std::string> options) {
  const fs::path folder = options["-d"];
  const std::string digit = options.contains("--digit") ? options["--digit"] : any_digit(folder);
  print_model(options["--model"]);
  if (options.contains("--plugin")) tempra::load_plugin(options["--plugin"]);
  const auto log = [](std::string_view line) { std::puts(std::string(line).c_str()); };
  const tempra::Engine engine =
      tempra::build(options["--model"], {.device = options["--device"], .log = log});
  std::printf("Device:           %s\n", engine.device_name().c_str());

  const std::vector<float> ink = read_pgm(folder / (digit + ".pgm"));
  std::puts("Input:");
  print_picture(ink);
  const tempra::Tensor output =
      tempra::Context(engine).run({tempra::Tensor::from(ink, {1, 1, kSide, kSide})})[0];
  const std::span<const float> chances = output.values<const float>();
  std::puts("Output:");
  for (std::size_t i = 0; i < chances.size(); ++i) {
    const long stars = chances[i] > 0 ? std::lround(std::min(chances[i], 1.0F) * 10) : 0;
    std::printf("Prob %zu  %.4f  Class %zu: %s\n", i, chances[i], i, std::string(stars, '*').c_str());
  }
  const auto best = std::ranges::max_element(chances);
  return best != chances.end() && std::to_string(best - chances.begin()) == digit && *best > 0.9F;
}

}  // namespace

int main(int argc, char** argv) try {
  const fs::path beside = fs::read_symlink("/proc/self/exe").replace_filename("lenet.onnx");
  std::map<std::string, std::string> options = {{"--model", beside}, {"--device", "auto"}};
  bool is_valid = argc % 2 == 1;
  for (int i = 1; i + 1 < argc; i += 2) {
    const std::string name = argv[i];
    is_valid &= options.contains(name) || name == "-d" || name == "--plugin" || name == "--digit";
    options[name] = argv[i + 1];
  }
  if (!is_valid || !options.contains("-d")) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  std::puts("&&&& RUNNING sample_selu");
  const bool passed = recognise(options);
  std::printf("&&&& %s sample_selu\n", passed ? "PASSED" : "FAILED");
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", error.what());
  std::puts("&&&& FAILED sample_selu");
  return 1;
}
