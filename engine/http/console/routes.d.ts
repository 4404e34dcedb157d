// Finds the route of a path in the OpenAPI document, so that tsc checks each call's path, query, body and answer.

import type { paths } from "./openapi.js";

type Method = "get" | "post";

type SegmentFits<Segment, Template> = Template extends `{${string}}`
  ? true
  : Segment extends Template
    ? true
    : false;

/** Segment by segment, since `${string}` alone would also match a slash. */
type Fits<Path, Template> = [Path, Template] extends [`${infer P}/${infer Ps}`, `${infer T}/${infer Ts}`]
  ? SegmentFits<P, T> extends true
    ? Fits<Ps, Ts>
    : false
  : Path | Template extends Exclude<Path | Template, `${string}/${string}`>
    ? SegmentFits<Path, Template>
    : false;

type Operation<Path extends string, M extends Method> = Path extends unknown
  ? { [T in keyof paths]: Fits<`/v1${Path}`, T> extends true ? NonNullable<paths[T][M]> : never }[keyof paths]
  : never;

type Unknown<Path extends string, M extends Method> = Path extends unknown
  ? [Operation<Path, M>] extends [never]
    ? Path
    : never
  : never;

type Content<Message> = Message extends { content: { "application/json": infer Value } } ? Value : never;

/** A path under /v1 that the server has. */
export type Route<Path extends string, M extends Method> = Path &
  ([Unknown<Path, M>] extends [never] ? unknown : { noSuchRoute: Unknown<Path, M> });

/** What is null or empty is not sent. */
export type Query<Path extends string> =
  Operation<Path, "get"> extends { parameters: { query?: infer Q } }
    ? { [Key in keyof NonNullable<Q>]: Maybe<NonNullable<Q>[Key] | ""> }
    : never;

export type Body<Path extends string> =
  Operation<Path, "post"> extends { requestBody?: infer Request } ? Content<Request> : never;

export type Answer<Path extends string, M extends Method> =
  Operation<Path, M> extends { responses: infer Responses }
    ? Content<Responses[keyof Responses & (200 | 202)]>
    : never;

/** One row of a list. */
export type Item<Path extends string> = Answer<Path, "get"> extends { items: (infer Row)[] } ? Row : never;

/** Every list has `next`. Those of the sampler also have `total`. */
export type PageOf<Row> = { items: Row[] } & Pick<Schemas["List_RunSummary"], "next"> &
  Partial<Pick<Schemas["Page_TopicView"], "total">>;
