// The package's own entry point also loads its servers, which a Worker cannot run.

declare module "thrift/lib/nodejs/lib/thrift/framed_transport.js" {
  export default class TFramedTransport {
    constructor(frame?: Uint8Array, onFlush?: (frame: Uint8Array) => void);
  }
}

declare module "thrift/lib/nodejs/lib/thrift/binary_protocol.js" {
  import type Int64 from "node-int64";

  export default class TBinaryProtocol {
    constructor(transport: object, strictRead?: boolean);
    flush(): void;
    writeMessageBegin(name: string, kind: number, sequence: number): void;
    writeStructBegin(): void;
    writeStructEnd(): void;
    writeFieldBegin(name: string, type: number, id: number): void;
    writeFieldStop(): void;
    writeListBegin(type: number, size: number): void;
    writeMapBegin(keyType: number, type: number, size: number): void;
    writeBool(value: boolean): void;
    writeByte(value: number): void;
    writeI16(value: number): void;
    writeI32(value: number): void;
    writeI64(value: Int64): void;
    writeString(value: string): void;
    writeBinary(value: Uint8Array): void;
    readMessageBegin(): { fname: string; mtype: number; rseqid: number };
    readStructBegin(): void;
    readStructEnd(): void;
    readFieldBegin(): { ftype: number; fid: number };
    readListBegin(): { etype: number; size: number };
    readMapBegin(): { ktype: number; vtype: number; size: number };
    readBool(): boolean;
    readByte(): number;
    readI16(): number;
    readI32(): number;
    readI64(): Int64;
    readString(): string;
    readBinary(): Uint8Array;
    skip(type: number): void;
  }
}

declare module "thrift/lib/nodejs/lib/thrift/compact_protocol.js" {
  export { default } from "thrift/lib/nodejs/lib/thrift/binary_protocol.js";
}

declare module "node-int64" {
  export default class Int64 {
    constructor(bytes: Uint8Array);
    buffer: Uint8Array;
  }
}
