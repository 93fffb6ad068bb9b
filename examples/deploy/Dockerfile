# From the repository's root: docker build -f examples/deploy/Dockerfile -t REGISTRY/vcpolicy:0.1.0 .
FROM python:3.12-slim AS build
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY vcpolicy /src/vcpolicy
COPY solvers /src/solvers
# To add a plugin, COPY its package too and add its folder to this line.
RUN python -m venv /opt/vcpolicy && /opt/vcpolicy/bin/pip install --no-cache-dir -c /src/constraints.txt /src

FROM python:3.12-slim
COPY --from=build /opt/vcpolicy /opt/vcpolicy
ENV PATH=/opt/vcpolicy/bin:$PATH
USER 1000:1000
# Volcano's chart gives only arguments.
ENTRYPOINT ["vcpolicy", "run"]
