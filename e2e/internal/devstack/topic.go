//go:build unix

package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	ordersTopic      = "orders"
	ordersPartitions = 3
)

// createOrdersTopic creates the sample topic, of plain JSON messages keyed by id.
func createOrdersTopic(ctx context.Context, broker string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(ordersTopic))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, ordersPartitions, 1, nil, ordersTopic); err != nil {
		return fmt.Errorf("create the topic %s: %w", ordersTopic, err)
	}
	err = client.ProduceSync(ctx,
		kgo.KeyStringRecord("101", `{"id":101,"customer":"North Café","status":"paid","total":48.6}`),
		kgo.KeyStringRecord("102", `{"id":102,"customer":"Harbour Books","status":"placed","total":112.25}`),
		kgo.KeyStringRecord("103", `{"id":103,"customer":"Mill Lane Bakery","status":"paid","total":19.9}`),
		kgo.KeyStringRecord("104", `{"id":104,"customer":"North Café","status":"cancelled","total":7.5}`),
		kgo.KeyStringRecord("105", `{"id":105,"customer":"Studio Oslo","status":"shipped","total":230.4}`),
	).FirstErr()
	if err != nil {
		return fmt.Errorf("write the sample messages: %w", err)
	}
	return nil
}
