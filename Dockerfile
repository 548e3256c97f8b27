FROM python:3.11-slim

ENV PYTHONUNBUFFERED=1 \
    PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    NUMBA_CACHE_DIR=/var/cache/freshrank

# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home freshrank \
    && install -d -o freshrank -g freshrank /data /snapshots /keys "$NUMBA_CACHE_DIR"

# The dependencies have a layer of their own, so that a change of the code does not fetch them again.
WORKDIR /src
COPY pyproject.toml constraints.txt ./
# cuda takes the gpu extra in place of faiss-cpu: the two wheels would overwrite each other's files.
ARG DEVICE=cpu
RUN python -c "import sys, tomllib; \
project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
cpu = project['dependencies']; \
cuda = [one for one in cpu if not one.startswith('faiss-cpu')] + project['optional-dependencies']['gpu']; \
print(*{'cpu': cpu, 'cuda': cuda}[sys.argv[1]], sep='\n')" "$DEVICE" > requirements.txt \
    && pip install -c constraints.txt -r requirements.txt
COPY README.md LICENSE ./
COPY freshrank freshrank
RUN pip install --no-deps .

USER freshrank
WORKDIR /data

# Compiles the kernels now. The cache stays writable, because another kind of CPU compiles its own.
RUN python -c "from freshrank.cli.warm_up import warm_up; warm_up({})"

ENV FRESHRANK_DATA_DIR=/data
EXPOSE 8000
ENTRYPOINT ["freshrank"]
CMD ["--help"]
