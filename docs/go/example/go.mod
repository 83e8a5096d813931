module example.com/shop

go 1.26.8

require streamctl v0.0.0

replace streamctl => ../../..
