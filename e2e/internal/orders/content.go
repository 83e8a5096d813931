package orders

import (
	"fmt"
	"strings"
)

// stampMark encloses an order's id and revision in its stamp, and occurs nowhere else.
// So a ledger can follow a sink of any format without parsing it.
const stampMark = "~"

// Progress is the part of an order that an update changes.
type Progress struct {
	Stamp    string `json:"stamp" bson:"stamp"`
	Status   string `json:"status" bson:"status"`
	Quantity int32  `json:"quantity" bson:"quantity"`
}

// A Row is an order in a table.
type Row struct {
	ID       int32 `json:"id" bson:"id"`
	Progress `bson:",inline"`
	Customer string  `json:"customer" bson:"customer"`
	Total    float64 `json:"total" bson:"total"`
	Paid     bool    `json:"paid" bson:"paid"`
	Note     string  `json:"note" bson:"note"`
}

// A Document is an order in a collection, without its _id. With that it takes about 600 bytes as BSON.
type Document struct {
	Row     `bson:",inline"`
	Address address `json:"address" bson:"address"`
	Items   [3]item `json:"items" bson:"items"`
}

type address struct {
	Street   string `json:"street" bson:"street"`
	City     string `json:"city" bson:"city"`
	Postcode string `json:"postcode" bson:"postcode"`
}

type item struct {
	SKU   string  `json:"sku" bson:"sku"`
	Title string  `json:"title" bson:"title"`
	Price float64 `json:"price" bson:"price"`
}

var (
	statuses = []string{"placed", "packed", "shipped", "delivered"}
	words    = strings.Fields("leave the parcel with a neighbour or behind the green gate if nobody answers and ring twice before noon")
)

// scatter returns a number that looks random, and depends only on the order and on part.
func (c Change) scatter(part int) uint64 {
	x := uint64(c.ID*32+part+1) * 0x9e3779b97f4a7c15
	return (x ^ x>>29) * 0xbf58476d1ce4e5b9 >> 16
}

func (c Change) phrase(part, length int) string {
	first := int(c.scatter(part)) % (len(words) - length)
	return strings.Join(words[first:first+length], " ")
}

// Row returns the order after the change.
func (c Change) Row() Row {
	return Row{
		ID: int32(c.ID),
		Progress: Progress{
			Stamp:    fmt.Sprintf("%[1]s%[2]d%[1]s%[3]d%[1]s", stampMark, c.ID, c.Revision),
			Status:   statuses[c.Revision%len(statuses)],
			Quantity: int32(c.ID%7 + c.Revision),
		},
		Customer: fmt.Sprintf("%x@example.com", c.scatter(0)),
		Total:    float64(c.scatter(1)%100_000) / 100,
		Paid:     c.ID%3 > 0,
		Note:     c.phrase(2, 12),
	}
}

// Document returns the order after the change.
func (c Change) Document() Document {
	d := Document{Row: c.Row(), Address: address{c.phrase(3, 4), c.phrase(4, 2), fmt.Sprint(c.scatter(5) % 100_000)}}
	for i := range d.Items {
		d.Items[i] = item{fmt.Sprintf("%x", c.scatter(6+i)), c.phrase(10+i, 5), float64(c.scatter(14+i)%10_000) / 100}
	}
	return d
}
