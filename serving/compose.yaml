# Serves the exports in this folder: docker compose up
# TF-Serving has no authentication, so its ports are published on localhost only.
services:
  tfunroll:
    image: tensorflow/serving:2.21.0
    # The image is built for x86-64 alone, so other processors have to emulate it.
    platform: linux/amd64
    entrypoint: tensorflow_model_server
    command:
      - --port=8500
      - --rest_api_port=8501
      - --rest_api_timeout_in_ms=300000
      - --model_config_file=/models/models.config
      - --model_config_file_poll_wait_seconds=30
      # Batching gains nothing here, and these would limit a request to a batch of one:
      # - --enable_batching
      # - --batching_parameters_file=/models/batching.config
    ports:
      - "127.0.0.1:8500:8500"
      - "127.0.0.1:8501:8501"
    volumes:
      - .:/models:ro
