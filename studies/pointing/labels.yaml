# The objects of small_house.glb, by their names in the file.
Bed_*: bed
NightStand_*: nightstand
Chair*: chair
Refrigerator*: fridge
SofaC_*: sofa
CoffeeTable*: coffee table
KitchenTable*: dining table
ReadingDesk*: desk
Wardrobe*: wardrobe
TV*: television
TVCabinet*: tv stand
ShoeRack*: shoe rack
Ball*: ball
Trash*: bin
Rangehood*: range hood
"*Wall*": wall
