# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
# Needs an NVIDIA GPU and the NVIDIA Container Toolkit.

x-gpu: &gpu
  environment:
    DIVREC_DEVICE: cuda
  deploy:
    resources:
      reservations:
        devices:
          - { driver: nvidia, count: 1, capabilities: [gpu] }

services:
  # Images of their own, so that compose never takes an earlier CPU build for them.
  trainer: &trainer
    <<: *gpu
    image: divrec-training-gpu
    pull_policy: build
    build: { target: training-gpu }

  retrainer: *trainer

  service:
    <<: *gpu
    image: divrec-serving-gpu
    pull_policy: build
    build: { target: serving-gpu }
