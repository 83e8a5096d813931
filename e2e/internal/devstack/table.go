//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// createOrdersTable creates an empty table that fits the messages of both sample topics.
func createOrdersTable(ctx context.Context, databaseURL string) error {
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, "CREATE TABLE orders (id bigint PRIMARY KEY, customer text, status text, total numeric(12, 2))")
	if err != nil {
		err = fmt.Errorf("create the table orders: %w", err)
	}
	return errors.Join(err, conn.Close(ctx))
}
