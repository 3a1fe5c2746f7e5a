"""The built-in downloader and spider middlewares."""
