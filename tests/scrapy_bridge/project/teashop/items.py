from dataclasses import dataclass

import scrapy
from itemloaders.processors import MapCompose, TakeFirst
from scrapy.loader import ItemLoader


class Tea(scrapy.Item):
    name = scrapy.Field()
    price = scrapy.Field()
    origin = scrapy.Field()
    review = scrapy.Field()


@dataclass
class Note:
    about: str
    text: object


class TeaLoader(ItemLoader):
    default_item_class = Tea
    default_output_processor = TakeFirst()
    price_in = MapCompose(float)
