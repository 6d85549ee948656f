# Build from the root of the checkout:
#   docker build -f cluster/Dockerfile --target browser -t gui-rollout:browser .
#   docker build -f cluster/Dockerfile --target android -t gui-rollout:android \
#     --build-arg ACCEPT_ANDROID_LICENSES=yes .
FROM python:3.11-slim-bookworm AS browser
# KubeRay's probes use wget; the cluster launcher uses rsync and ssh.
RUN apt-get update \
    && apt-get install -y --no-install-recommends chromium-headless-shell fonts-liberation \
       fontconfig fonts-noto-cjk fonts-noto-color-emoji fonts-noto-core \
       openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/gui-rollout
COPY pyproject.toml constraints.txt README.md ./
COPY rollout rollout
COPY scripts/install_browser.py scripts/
# The launcher's autoscaler runs in this image too, and needs Google's client.
RUN pip install --no-cache-dir --constraint constraints.txt '.[android,llm,serve]' \
       cryptography google-api-python-client \
    && python scripts/install_browser.py
COPY conf conf
COPY rewards rewards
COPY tasks tasks
ENV RAY_USAGE_STATS_ENABLED=0

FROM browser AS android
ARG ACCEPT_ANDROID_LICENSES=no
ARG TOOLS=commandlinetools-linux-11076708_latest.zip
ARG SYSTEM_IMAGE="system-images;android-33;google_apis;x86_64"
ENV ANDROID_HOME=/opt/android ANDROID_AVD_HOME=/opt/avd
ENV PATH=$PATH:/opt/android/cmdline-tools/latest/bin
RUN test "$ACCEPT_ANDROID_LICENSES" = yes \
    || { echo "Read the Android SDK's terms, then pass ACCEPT_ANDROID_LICENSES=yes." >&2; exit 1; }
RUN apt-get update \
    && apt-get install -y --no-install-recommends libpulse0 libx11-xcb1 libxkbfile1 \
       openjdk-17-jre-headless unzip \
    && rm -rf /var/lib/apt/lists/*
RUN mkdir -p $ANDROID_HOME/cmdline-tools $ANDROID_AVD_HOME \
    && wget -q https://dl.google.com/android/repository/$TOOLS \
    && unzip -q $TOOLS && rm $TOOLS \
    && mv cmdline-tools $ANDROID_HOME/cmdline-tools/latest \
    && yes | sdkmanager --licenses >/dev/null \
    && sdkmanager emulator platform-tools "$SYSTEM_IMAGE" \
    && echo no | avdmanager create avd --name rollout --package "$SYSTEM_IMAGE" --device pixel_6
