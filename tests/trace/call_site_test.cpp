#include "trace/sites/call_site.h"

#include <gmock/gmock.h>

#include <vector>

namespace streamcheck {
namespace {

Site site_of(const std::vector<Frame>& stack) {
  KernelNames kernels;
  kernels.add("void add<float>(float*)");
  return find_site(stack, kernels).value_or(Site());
}

constexpr Frame kDriver{.module = "/usr/lib/libcuda.so.1"};
constexpr Frame kMain{.module = "app", .function = "main", .file = "/src/app.cu", .line = 41};

TEST(CallSite, SkipsTheRuntimeAndNvccsStubs) {
  const Site site = site_of(
      {kDriver,
       {.module = "app", .function = "cudaLaunchKernel"},
       {.module = "app", .function = "__device_stub__Z3addPf(float*)", .file = "/tmp/x.stub.c"},
       {.module = "app", .function = "void add<float>(float*)", .file = "/src/app.cu", .line = 7},
       kMain});
  EXPECT_EQ(site.line, 41);
  EXPECT_EQ(site.api, "cudaLaunchKernel");
}

TEST(CallSite, KeepsAUsersFunctionThatOnlySoundsLikeCudas) {
  EXPECT_EQ(
      site_of({kDriver,
               {.module = "app", .function = "cudaSetUp(int)", .file = "/src/app.cu", .line = 9},
               kMain})
          .line,
      9);
}

TEST(CallSite, NamesTheLibraryThatMadeTheCall) {
  const Site site =
      site_of({kDriver, {.module = "/opt/libcublas.so.13", .function = "cublasSgemm_v2"}, kMain});
  EXPECT_EQ(site.line, 41);
  EXPECT_EQ(site.library, "cuBLAS");
}

TEST(CallSite, InPythonIsTheScriptsLineWithTheFrameworksIdiom) {
  for (const auto& [function, idiom] :
       {std::pair("at::native::_local_scalar_dense_cuda(at::Tensor const&)", Idiom::kItem),
        std::pair("at::native::nonzero_cuda(at::Tensor const&)", Idiom::kMask),
        std::pair("at::native::_to_copy(at::Tensor const&)", Idiom::kTransfer),
        std::pair("c10::cuda::Native::emptyCache()", Idiom::kEmptyCache)}) {
    const Site site = site_of(
        {kDriver,
         {.module = "/env/site-packages/torch/lib/libtorch_cuda.so", .function = function},
         {.function = "forward",
          .file = "/env/site-packages/torch/nn/linear.py",
          .line = 5,
          .python = true},
         {.function = "train", .file = "/home/torch/train.py", .line = 12, .python = true}});
    EXPECT_EQ(site.line, 12);
    EXPECT_THAT(site.framework, testing::Pointee(testing::Field(&Library::name, "PyTorch")));
    EXPECT_EQ(site.idiom, idiom) << function;
  }
}

TEST(CallSite, PyTorchsProfilerCutsTheRootOffEachPath) {
  const auto python = [](std::string_view file) {
    return Frame{.file = file, .line = 1, .python = true};
  };
  const Site site = site_of({python("torch/nn/modules/linear.py"), python("contextlib.py"),
                             python("transformers/trainer.py"), python("torchlike/train.py")});
  EXPECT_EQ(site.file, "torchlike/train.py");
  EXPECT_EQ(site.library, "PyTorch");
}

TEST(CallSite, TheBackwardThreadIsLabelled) {
  EXPECT_TRUE(site_of({kDriver,
                       {.module = "/env/site-packages/torch/lib/libtorch_cpu.so",
                        .function = "torch::autograd::Engine::thread_main()"}})
                  .backward);
}

}  // namespace
}  // namespace streamcheck
