module carts

go 1.19
