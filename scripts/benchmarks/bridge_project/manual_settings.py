SPIDER_MODULES = ["manual_spiders"]
CONCURRENT_REQUESTS = CONCURRENT_REQUESTS_PER_DOMAIN = 32
ROBOTSTXT_OBEY = True
FEEDS = {"items.jsonl": {"format": "jsonlines"}}
# Scrapy at its quickest: no line for each page, and nothing listening.
LOG_LEVEL = "INFO"
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False
