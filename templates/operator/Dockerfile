# The full image has git, which npm needs for a dependency with a git URL.
FROM node:24 AS build
WORKDIR /build
COPY . .
RUN npm ci --no-audit --no-fund && npm run build

FROM node:24-slim
ENV NODE_ENV=production
COPY --from=build /build/dist/operator.mjs /operator.mjs
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
# Node is started directly, so that SIGTERM reaches it and the operator hands over its leadership.
ENTRYPOINT ["node", "/operator.mjs"]
