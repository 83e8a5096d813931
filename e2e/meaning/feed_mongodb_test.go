//go:build e2e

package meaning

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// collections is the feed that writes to MongoDB. keys go to the source.
type collections struct{ keys string }

func (c collections) source(tr *trial, tables []int) string {
	var include []string
	for _, t := range tables {
		include = append(include, tr.nameOf(t).db+"."+tr.nameOf(t).name)
	}
	return fmt.Sprintf("type: mongodb, uri: %q, include: %s, %s", tr.lab.mongoURI, list(include), c.keys)
}

func collectionOf(tr *trial, table int) *mongo.Collection {
	return tr.lab.mongo.Database(tr.nameOf(table).db).Collection(tr.nameOf(table).name)
}

func (collections) clear(ctx context.Context, tr *trial) error {
	for _, t := range tr.tables() {
		if _, err := collectionOf(tr, t).DeleteMany(ctx, bson.D{}); err != nil {
			return err
		}
	}
	return nil
}

func (collections) send(ctx context.Context, tr *trial, phase int) error {
	writes := map[int][]mongo.WriteModel{}
	for _, c := range tr.source.phases[phase].changes {
		writes[c.table] = append(writes[c.table], writesOf(c)...)
	}
	for _, t := range tr.tables() {
		if len(writes[t]) > 0 {
			if _, err := collectionOf(tr, t).BulkWrite(ctx, writes[t]); err != nil {
				return err
			}
		}
	}
	return nil
}

func writesOf(c change) []mongo.WriteModel {
	old := toBSON(c.before.only(c.key))
	insert, remove := mongo.NewInsertOneModel().SetDocument(toBSON(c.after)), mongo.NewDeleteOneModel().SetFilter(old)
	switch {
	case c.before == nil:
		return []mongo.WriteModel{insert}
	case c.after == nil:
		return []mongo.WriteModel{remove}
	case c.from != c.to:
		return []mongo.WriteModel{remove, insert}
	case revOf(c.after)%5 == 0:
		return []mongo.WriteModel{mongo.NewReplaceOneModel().SetFilter(old).SetReplacement(toBSON(c.after))}
	}
	set, unset := row{}, row{}
	for _, name := range c.changedFields() {
		nested, isObject := c.after[name].(row)
		switch {
		case c.after[name] == nil:
			unset[name] = ""
		case isObject && c.before[name] != nil:
			for member, v := range nested {
				set[name+"."+member] = v
			}
		default:
			set[name] = c.after[name]
		}
	}
	return []mongo.WriteModel{mongo.NewUpdateOneModel().SetFilter(old).SetUpdate(toBSON(row{"$set": set, "$unset": unset}))}
}

func toBSON(v any) any {
	switch v := v.(type) {
	case row:
		document := bson.D{}
		for _, name := range namesIn(v) {
			document = append(document, bson.E{Key: name, Value: toBSON(v[name])})
		}
		return document
	case decimal:
		return wellFormed(bson.ParseDecimal128(string(v)))
	case objectID:
		return wellFormed(bson.ObjectIDFromHex(string(v)))
	case day:
		return v.Time
	case moment:
		return v.Time
	default:
		return v
	}
}
