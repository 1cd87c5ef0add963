# rattler-build build --recipe packaging/conda --channel conda-forge
package:
  name: streamcheck
  version: 0.1.0

source:
  path: ../..

build:
  script:
    # The libraries are the environment's, so none is bundled. conda-forge has no static SQLite.
    - >-
      ${{ PYTHON }} -m pip install . --no-deps --no-build-isolation
      -Cinstall.components=Unspecified
      -Ccmake.define.SQLITE_ARCHIVE=$PREFIX/lib/libsqlite3.so

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ compiler('cuda') }}
    - ${{ stdlib('c') }}
    - cmake
    - ninja
  host:
    - cli11
    - cuda-cccl
    - cuda-cudart-static
    - cuda-cupti-dev
    - cuda-nvtx-dev
    - cuda-profiler-api
    - elfutils
    - fmt
    - libsqlite
    - libunwind
    - nlohmann_json
    - pip
    - python
    - rapidjson
    - scikit-build-core
    - spdlog
    - tsl_robin_map
    - xxhash
    - zlib
    - zstd
  run:
    - python
  # The recorder takes the CUPTI of the program that it records, of CUDA 12 or 13.
  ignore_run_exports:
    by_name: [cuda-cupti, cuda-nvtx, cuda-version]

tests:
  - script: streamcheck demo
  - python:
      imports: [streamcheck]

about:
  summary: Says why CUDA work did not overlap, and what a fix will gain
  license: Apache-2.0
  license_file: LICENSE
