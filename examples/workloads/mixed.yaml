# Small jobs, and gangs that each need a quarter of nodes.csv. Every job declares up to twice its real run time.
jobs: 2000
load: 0.9
kinds:
  small: {share: 40, gpu: 1, cpu: 8, memory: 64Gi, duration: 1h, longest: 4h, overestimate: 2}
  medium: {share: 25, gpu: 2, cpu: 16, memory: 128Gi, duration: 1h, longest: 4h, overestimate: 2}
  large: {share: 15, gpu: 4, cpu: 32, memory: 256Gi, duration: 1h, longest: 4h, overestimate: 2}
  gang: {share: 20, pods: 4, gpu: 8, cpu: 64, memory: 512Gi, duration: 1h, longest: 4h, overestimate: 2}
