import { once } from 'node:events'
import { createRequire } from 'node:module'
import { Worker } from 'node:worker_threads'
import type * as Photon from '@silvia-odwyer/photon-node'
import PQueue from 'p-queue'

export interface Bounds {
  pixels: number
  side: number
}

export interface ScaledImage {
  jpeg: Uint8Array
  /** Each as 640x480. */
  from: string
  to: string
}

/** It is sent to the thread as text, so it can use nothing around it. */
function scale(photon: typeof Photon, bytes: Uint8Array, { pixels, side }: Bounds): ScaledImage {
  const image = photon.PhotonImage.new_from_byteslice(bytes)
  const [width, height] = [image.get_width(), image.get_height()]
  const factor = Math.min(1, Math.sqrt(pixels / (width * height)), side / Math.max(width, height))
  const [toWidth, toHeight] = [Math.max(1, Math.floor(width * factor)), Math.max(1, Math.floor(height * factor))]
  const jpeg = photon.resize(image, toWidth, toHeight, photon.SamplingFilter.CatmullRom).get_bytes_jpeg(80)
  return { jpeg, from: `${width}x${height}`, to: `${toWidth}x${toHeight}` }
}

const THREAD = `const { parentPort, workerData: { library, bytes, bounds } } = require('node:worker_threads')
parentPort.postMessage((${scale.toString()})(require(library), bytes, bounds))`

/** One image takes seconds and hundreds of megabytes, which WebAssembly gives back only with its thread. */
const threads = new PQueue({ concurrency: 1 })

/** Rejects if the image cannot be decoded. */
export function scaleImage(bytes: Uint8Array, bounds: Bounds): Promise<ScaledImage> {
  const library = createRequire(import.meta.url).resolve('@silvia-odwyer/photon-node')
  return threads.add(async () => {
    const thread = new Worker(THREAD, { eval: true, execArgv: [], workerData: { library, bytes, bounds } })
    const [scaled] = await once(thread, 'message')
    return scaled as ScaledImage
  })
}
