// What programs of each language commonly use on the host. None of it calls CUDA.

#include <string>

#include "frameworks/library.h"

namespace streamcheck {

Library python() {
  using enum Chore;
  return {.name = "Python",
          .marks = {{kLogging, "/logging/__init__.py"},
                    {kLogging, "/tqdm/", "refresh"},
                    {kLogging, "/tensorboard"},
                    {kLogging, "/wandb/"},
                    {kLogging, "/mlflow/"},
                    {kLogging, "<built-in function print>"},
                    {kSleep, "<built-in function sleep>"},
                    {kGc, "<built-in function collect>"},
                    {kGc, "", "Python GC"},
                    {kCheckpoint, "/safetensors/", "save"},
                    {kCheckpoint, "/numpy/lib/", "save"},
                    {kCheckpoint, "/transformers/", "save_pretrained"}}};
}

Library native_runtimes() {
  using enum Chore;
  return {.name = "C",
          .marks = {{kCompiling, "/libnvrtc"},
                    {kCompiling, "/libnvJitLink"},
                    {kCompiling, "/libnvidia-ptxjitcompiler"},
                    {kLogging, "/libc.so", "printf"},
                    {kLogging, "", "spdlog::"},
                    {kLogging, "", "google::LogMessage"},
                    {kFileIo, "/libc.so", "fwrite"},
                    {kFileIo, "/libc.so", "fread"},
                    {kFileIo, "/libstdc++", "basic_filebuf"},
                    {kFileIo, "/libhdf5"},
                    {kFileIo, "/libnetcdf"}}};
}

bool is_common_python(std::string_view relative_path) {
  constexpr std::string_view kModules =
      " _collections_abc _weakrefset abc asyncio collections concurrent contextlib copy copyreg"
      " dataclasses enum functools genericpath importlib inspect json logging multiprocessing os"
      " pathlib pickle posixpath queue random re runpy selectors socket subprocess threading types"
      " typing unittest warnings weakref"
      " PIL accelerate cv2 datasets diffusers einops lightning numpy pandas pytorch_lightning"
      " safetensors scipy timm tokenizers torchaudio torchvision tqdm transformers ";
  const std::string_view top = relative_path.substr(0, relative_path.find_first_of("/."));
  return kModules.find(' ' + std::string(top) + ' ') != std::string_view::npos;
}

}  // namespace streamcheck
