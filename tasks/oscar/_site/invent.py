"""The words from which the shop's products, reviews and customers are put together."""

#: By department: each category's name, noun, usual price in pounds, usual grams and materials.
DEPARTMENTS = {
    "Kitchen": (
        ("Kettles", "Kettle", 42, 1100, ("steel", "glass", "enamel")),
        ("Pans", "Pan", 35, 1400, ("steel", "cast iron", "copper")),
        ("Mugs", "Mug", 12, 340, ("stoneware", "porcelain", "enamel")),
    ),
    "Outdoors": (
        ("Tents", "Tent", 160, 2900, ("nylon", "polyester", "canvas")),
        ("Backpacks", "Backpack", 65, 950, ("nylon", "canvas", "leather")),
        ("Lanterns", "Lantern", 24, 480, ("aluminium", "steel", "plastic")),
    ),
    "Furniture": (
        ("Lamps", "Lamp", 48, 1700, ("brass", "ceramic", "oak")),
        ("Chairs", "Chair", 110, 5600, ("oak", "beech", "steel")),
        ("Shelves", "Shelf", 78, 8200, ("pine", "oak", "bamboo")),
    ),
    "Electronics": (
        ("Speakers", "Speaker", 85, 820, ("aluminium", "plastic", "walnut")),
        ("Keyboards", "Keyboard", 58, 760, ("aluminium", "plastic", "bamboo")),
        ("Clocks", "Clock", 27, 420, ("steel", "plastic", "walnut")),
    ),
}
BRANDS = "Aldercott Brindle Corvane Dunmere Elsworth Farrowby".split()
MODELS = (
    "Alpine Aria Atlas Breeze Cadet Classic Compact Cove Delta Ember Fjord Harbour Haven Juno "
    "Meadow Metro Nomad Nova Orbit Pioneer Ridge Summit Terra Vista"
).split()
COLOURS = "black blue green orange red white".split()
PROMISES = (
    "It is made for daily use.",
    "It comes with a guarantee of two years.",
    "It is easy to keep clean.",
    "It arrives in recycled packaging.",
    "Each one is checked before it is sent.",
)
#: By score: a title and a body.
REVIEWS = {
    1: ("Broke in a week", "I had to send it back."),
    2: ("Disappointing", "It looks better in the picture."),
    3: ("Does the job", "Nothing special, but fair for the price."),
    4: ("Good value", "Well made, and it came quickly."),
    5: ("Excellent", "I use it every day and would buy it again."),
}
FIRST_NAMES = (
    "Amara Bruno Carys Dmitri Elena Farid Greta Hugo Imani Jonas Keiko Liam Maya Nils Olga Pablo "
    "Quinn Rosa Samir Tessa Umar Vera Wesley Yara"
).split()
LAST_NAMES = (
    "Abbott Baines Castillo Doyle Eriksen Fraser Gupta Holloway Ibarra Jansen Kowalski Lindqvist "
    "Mensah Novak Okafor Petrov Quigley Rahman Sato Thorne Underhill Varga Whitlock Yilmaz"
).split()
STREETS = (
    "Mill Lane",
    "Station Road",
    "Orchard Way",
    "Church Street",
    "Kiln Close",
    "Bridge End",
    "Heather Drive",
    "Quarry Hill",
)
#: Each with the first part of its postcodes.
TOWNS = {"Leeds": "LS6", "Bristol": "BS8", "Norwich": "NR2", "Cardiff": "CF10", "York": "YO24"}
POSTCODE_LETTERS = "ABDEFGHJLNPQRSTUWXYZ"
#: Each with its discount in per cent.
VOUCHERS = {"WELCOME5": 5, "SUMMER10": 10, "FRIEND15": 15, "LOYAL20": 20}
