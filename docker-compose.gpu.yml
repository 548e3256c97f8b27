# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build --detach --wait
#
# The learner and the worker share one NVIDIA GPU. docs/gpu.md says what this needs, and what has been run.
x-gpu: &gpu
  build:
    args:
      DEVICE: cuda
  environment:
    FRESHRANK_DEVICE: cuda
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]

services:
  learner: *gpu
  worker: *gpu
