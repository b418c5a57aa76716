"""One run: choosing files, configuration, workers, the cache, baselines, suppressions and fixes."""
